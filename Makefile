TARGET ?= $(shell uname -m)-unknown-linux-gnu
IMAGE = localhost/pawl:dev
NODE_IMAGE = kindest/node:v1.34.3
RELEASE = 038cad0

.PHONY: help demo test test-tutorial test-specs test-flux test-notify test-images test-clouds test-etcd test-nodes test-ipv6 test-versions test-upgrade test-peers drills drills-etcd drills-workloads chaos bench conformance conformance-kind conformance-local lint build image dist crds

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-18s %s\n", $$1, $$2 }' Makefile

demo: ## Show both failure strategies, and a held deletion, on a throw-away control plane
	@scripts/demo

test: ## Run all tests against a throw-away cluster; ARGS go to cargo test
	@scripts/test $(ARGS)

test-tutorial: ## Run the commands of docs/tutorial.md with the binary PAWL, or else with a debug build
	$(if $(PAWL),,cargo build --locked)
	PAWL="$${PAWL:-$${CARGO_TARGET_DIR:-target}/debug/pawl}" scripts/test-tutorial

test-specs: ## Run pawl against the quirks of outside services, likewise; ARGS name some cases
	$(if $(PAWL),,cargo build --locked)
	PAWL="$${PAWL:-$${CARGO_TARGET_DIR:-target}/debug/pawl}" scripts/cluster run "$$(scripts/tools lint)/python3" -B tests/drills/specs.py $(ARGS)

test-flux: ## Put the same commits through pawl and through Flux's controllers, which are in the folder FLUX_BIN
	$(if $(PAWL),,cargo build --locked)
	PAWL="$${PAWL:-$${CARGO_TARGET_DIR:-target}/debug/pawl}" FLUX_BIN="$${FLUX_BIN:?}" "$$(scripts/tools lint)/python3" -B tests/drills/against_flux.py

test-notify: ## Try notifications with Gitea and Alertmanager, and against Flux's controller in FLUX_BIN; ARGS name some cases
	$(if $(PAWL),,cargo build --locked)
	PAWL="$${PAWL:-$${CARGO_TARGET_DIR:-target}/debug/pawl}" GITEA="$$(scripts/tools gitea)/gitea" \
	  ALERTMANAGER="$$(command -v alertmanager || echo prometheus-alertmanager)" \
	  scripts/cluster run "$$(scripts/tools lint)/python3" -B tests/drills/notifications.py $(ARGS)

test-images: ## Try image automation with Gitea, and against Flux's controller in FLUX_BIN on the repositories in MARKED; ARGS name some cases
	$(if $(PAWL),,cargo build --locked)
	PAWL="$${PAWL:-$${CARGO_TARGET_DIR:-target}/debug/pawl}" GITEA="$$(scripts/tools gitea)/gitea" \
	  REGISTRY="$$(scripts/tools registry)/docker-registry" PATH="$$PATH:$$(scripts/tools servers)" \
	  scripts/cluster run "$$(scripts/tools lint)/python3" -B tests/drills/images.py $(ARGS)

test-clouds: ## Try key services and AWS's identities with Vault and moto
	@PAWL_TEST_CLOUDS=$$(scripts/tools clouds) scripts/test --test conformance -- --ignored trust::aws trust::vault agent::identity

test-etcd: ## Run the cases for every version, size and login of etcd
	@scripts/test --test conformance -- --ignored rollout::quorum agent::scheduling agent::rehearsing managed:: --skip managed::nodes --skip managed::upgrading --skip managed::next_minor

test-nodes: ## Drain, stop and cut off one of three nodes under etcd
	PAWL_TEST_NODES=3 scripts/test --test conformance -- --ignored --test-threads=1 managed::nodes

test-ipv6: image ## Run pawl and an EtcdCluster on a node with IPv6 alone
	PAWL="$${CARGO_TARGET_DIR:-target}/$(TARGET)/release/pawl" IPV6=true \
	  scripts/cluster run --node "$$(scripts/tools lint)/python3" -B tests/drills/ipv6.py

test-versions: ## Run the conformance suite with the oldest Kubernetes and Helm, and then with the newest
	PAWL_KUBERNETES=1.29.4 PAWL_HELM=3.19.0 scripts/test --test conformance $(ARGS)
	scripts/test --test conformance $(ARGS)

test-upgrade: ## Take over an etcd and its backup from the commit RELEASE
	@scripts/test-upgrade $(RELEASE)

drills: drills-etcd drills-workloads ## Put the release build through disasters, on real pods

drills-etcd drills-workloads: drills-%: image
	PAWL="$${CARGO_TARGET_DIR:-target}/$(TARGET)/release/pawl" ETCD_TOOLS=$$(scripts/tools etcd-3.5) PATH=$$PATH:$$(scripts/tools servers) \
	  scripts/cluster run --node "$$(scripts/tools lint)/python3" -B tests/drills/run.py $* $(ARGS)

test-peers: ## Back up to Azure's and GCS's emulators, and upgrade to etcd 3.6; you supply the programs
	scripts/test --test conformance -- --ignored agent::clouds trust::azurite managed::next_minor
	PAWL_TEST_AGENT_ETCD="$${PAWL_TEST_ETCD_3_6:?}" PAWL_TEST_NO_NODE='no pod is needed' \
	  scripts/test --test conformance -- agent::checking agent::importing agent::rehearsing agent::restoring

chaos: ## Make each write of each scenario go wrong in each way
	PAWL_TEST_NO_NODE='the API server is restarted' scripts/test --test conformance no_fault_at_any_write -- --ignored --nocapture
	scripts/test --test conformance rollout::faults -- --ignored --nocapture

bench: build ## Measure 1,000 releases against the floor and helm; ARGS go to benches/fleet/run.py
	benches/fleet/run.py --pawl "$${CARGO_TARGET_DIR:-target}/$(TARGET)/release/pawl" $(ARGS)

conformance: ## Test IMAGE on the cluster whose kubeconfig is the file CLUSTER; ARGS name some tests
	@scripts/conformance "$(CLUSTER)" "$(IMAGE)" $(ARGS)

conformance-kind: ## The same with the Dockerfile's image, on a new kind cluster of NODE_IMAGE
	@scripts/conformance-kind "$(NODE_IMAGE)" $(ARGS)

conformance-local: image ## The same on three throw-away nodes, which need no container engine
	@scripts/conformance-local --nodes target/pawl-image.tar $(ARGS)

lint: ## Run shellcheck, ruff, mypy, actionlint, promtool, cargo deny, rustfmt and clippy
	@scripts/lint

# Naming the target keeps crt-static away from proc macros, which cannot be static.
build: ## Build the static release binary
	RUSTFLAGS="$$RUSTFLAGS -C target-feature=+crt-static" cargo build --release --locked --target $(TARGET) --bin pawl
	@echo "$${CARGO_TARGET_DIR:-target}/$(TARGET)/release/pawl"

image: build ## Write target/pawl-image.tar, tagged localhost/pawl:dev
	scripts/image "$${CARGO_TARGET_DIR:-target}/$(TARGET)/release/pawl" target/pawl-image.tar

dist: build ## Write target/pawl-TARGET.tar.gz, with the binary and its licence
	mkdir -p target
	tar -czf target/pawl-$(TARGET).tar.gz LICENSE -C "$${CARGO_TARGET_DIR:-target}/$(TARGET)/release" pawl

crds: ## Regenerate config/crd from api/
	PAWL_UPDATE_CRDS=1 cargo test -p pawl-api --test crds

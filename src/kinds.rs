//! The table of kinds. A row gives a kind its names on the command line, and with them `get`, `status`,
//! `suspend`, `resume` and `reconcile`. It also tells `pawl uninstall` whose finalizers to remove.

use clap::builder::PossibleValue;
use kube::core::ApiResource;
use pawl_api::etcd::EtcdCluster;
use pawl_api::generator::ArtifactGenerator;
use pawl_api::helm::HelmRelease;
use pawl_api::image::{ImagePolicy, ImageRepository, ImageUpdateAutomation};
use pawl_api::kustomize::Kustomization;
use pawl_api::notification::{Alert, Provider, Receiver};
use pawl_api::rollout::RolloutPolicy;
use pawl_api::source::{
    Bucket, ExternalArtifact, GitRepository, HelmChart, HelmRepository, OciRepository,
};

use Controller::{Etcd, Image, Notify, Release, Rollout, Source, Sync};

const KINDS: &[Kind] = &[
    Kind::of::<HelmRelease>(Release, "hr", &["helmrelease", "helmreleases"]),
    Kind::of::<Kustomization>(Sync, "ks", &["kustomization", "kustomizations"]),
    Kind::of::<HelmChart>(Source, "helmchart", &["helmcharts", "hc"]),
    Kind::of::<HelmRepository>(Source, "helmrepository", &["helmrepositories", "helmrepo"]),
    Kind::of::<GitRepository>(Source, "gitrepository", &["gitrepositories", "gitrepo"]),
    Kind::of::<OciRepository>(Source, "ocirepository", &["ocirepositories", "ocirepo"]),
    Kind::of::<Bucket>(Source, "bucket", &["buckets"]),
    Kind::of::<ExternalArtifact>(Source, "externalartifact", &["externalartifacts"]),
    Kind::of::<ArtifactGenerator>(Source, "artifactgenerator", &["artifactgenerators", "ag"]),
    Kind::of::<RolloutPolicy>(Rollout, "rolloutpolicy", &["rolloutpolicies"]),
    Kind::of::<EtcdCluster>(Etcd, "etcdcluster", &["etcdclusters", "etcd"]),
    Kind::of::<Alert>(Notify, "alert", &["alerts"]),
    Kind::of::<Provider>(Notify, "provider", &["providers", "alert-provider", "alert-providers"]),
    Kind::of::<Receiver>(Notify, "receiver", &["receivers"]),
    Kind::of::<ImageRepository>(
        Image,
        "imagerepository",
        &["imagerepositories", "imagerepo", "imgrepo"],
    ),
    Kind::of::<ImagePolicy>(Image, "imagepolicy", &["imagepolicies", "imagepol", "imgpol"]),
    Kind::of::<ImageUpdateAutomation>(
        Image,
        "imageupdateautomation",
        &["imageupdateautomations", "iua", "imgupd", "imgauto"],
    ),
];

/// What `--controllers` chooses from.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Controller {
    Source,
    Sync,
    Release,
    Rollout,
    Etcd,
    Notify,
    Image,
}

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub(crate) controller: Controller,
    name: &'static str,
    aliases: &'static [&'static str],
    resource: fn(&()) -> ApiResource,
}

impl Kind {
    const fn of<K: kube::Resource<DynamicType = ()>>(
        controller: Controller,
        name: &'static str,
        aliases: &'static [&'static str],
    ) -> Self {
        Self { controller, name, aliases, resource: ApiResource::erase::<K> }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        KINDS.iter().copied()
    }

    /// By its name in a manifest, such as `HelmChart`.
    pub(crate) fn named(kind: &str) -> Option<Self> {
        KINDS.iter().copied().find(|row| row.resource().kind == kind)
    }

    pub(crate) fn resource(self) -> ApiResource {
        (self.resource)(&())
    }

    pub(crate) fn is<K: kube::Resource<DynamicType = ()>>(self) -> bool {
        self.resource().kind == K::kind(&())
    }
}

impl clap::ValueEnum for Kind {
    fn value_variants<'a>() -> &'a [Self] {
        KINDS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).aliases(self.aliases).help(self.resource().kind))
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn each_crd_has_a_row_that_answers_to_its_singular_and_its_plural() {
        for crd in pawl_api::crds() {
            let names = &crd["spec"]["names"];
            for name in [&names["kind"], &names["plural"]] {
                let row = Kind::from_str(name.as_str().unwrap(), true).unwrap();
                assert_eq!(names["kind"], row.resource().kind);
            }
        }
    }
}

//! Links `pawl` so that it starts quickly.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if setting("CARGO_CFG_TARGET_OS") == "linux" && setting("CARGO_CFG_TARGET_ENV") == "gnu" {
        fix_address();
        order_code();
    }
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

/// As Go links `helm`. Relocating the binary takes a third of a small render's time.
fn fix_address() {
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // The flag above cancels rustc's -static-pie as a whole.
    if setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-static");
    }
}

/// Spread over the whole binary, a render's code takes four times the page faults.
fn order_code() {
    // Not every linker reads such a script.
    let has_own_linker = !setting("RUSTC_LINKER").is_empty()
        || ["fuse-ld", "ld-path", "linker"]
            .iter()
            .any(|it| setting("CARGO_ENCODED_RUSTFLAGS").contains(it));
    if setting("PROFILE") == "release"
        && setting("CARGO_CFG_TARGET_ARCH") == "x86_64"
        && !has_own_linker
    {
        println!("cargo::rerun-if-changed=link-order.ld");
        println!("cargo::rustc-link-arg-bins=-T{}/link-order.ld", setting("CARGO_MANIFEST_DIR"));
    }
}

//! Links `pawl` at a fixed address, as Go links `helm`. Relocating it takes a third of a small render's time.

fn main() {
    let setting = |name| std::env::var(name).unwrap_or_default();
    println!("cargo::rerun-if-changed=build.rs");
    if setting("CARGO_CFG_TARGET_OS") == "linux" && setting("CARGO_CFG_TARGET_ENV") == "gnu" {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The flag above cancels rustc's -static-pie as a whole.
        if setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
            println!("cargo::rustc-link-arg-bins=-static");
        }
    }
}

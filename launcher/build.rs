//! Links the unwinder statically, so that the launcher and the loader do not load libgcc_s for every command.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "gnu") {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}

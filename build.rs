//! Links the program at a fixed address. Otherwise each start patches some 20,000 pointers, and most
//! commands last only a millisecond or two.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_static =
        std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|on| on.contains("crt-static"));
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

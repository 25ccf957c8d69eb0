//! Most commands last a millisecond or two, so the time to load the program counts. At a fixed
//! address it has no pointers to patch, and with GCC's unwinder inside, one library less to load.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_static =
        std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|on| on.contains("crt-static"));
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}

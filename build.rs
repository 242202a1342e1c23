//! Records which compiler built Kneepoint, for the host section of a report, and asks for a compact executable.

use std::env::var;
use std::process::Command;

/// The first that can load packed relocations.
const GLIBC_THAT_UNPACKS: [u32; 2] = [2, 36];

fn answer(program: &str, argument: &str) -> Option<String> {
    let output = Command::new(program).arg(argument).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let Some(version) = var("RUSTC").ok().and_then(|rustc| answer(&rustc, "--version")) {
        println!("cargo::rustc-env=KNEEPOINT_RUSTC={version}");
    }
    // Unpacked, they keep most of a mebibyte resident.
    let glibc = answer("getconf", "GNU_LIBC_VERSION").filter(|_| var("HOST") == var("TARGET")).unwrap_or_default();
    if glibc.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok()).ge(GLIBC_THAT_UNPACKS) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

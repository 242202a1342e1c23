//! Private directories go completely, and nothing outside them is touched.

use super::*;
use std::os::unix::fs::symlink;

#[test]
fn removal_opens_read_only_folders_and_follows_no_link() {
    let (sandbox, neighbour) = (Sandbox::new(), open_folder());
    fs::write(neighbour.path().join("file"), "mine").unwrap();
    symlink(neighbour.path(), sandbox.keeper.dir().join("out")).unwrap();
    assert!(sandbox.run(&sandbox.shell("mkdir -p a/b; touch a/b/file; mv out a; chmod 0 a/b; chmod 500 a .")).success);
    sandbox.close_leaving_nothing(&[]);
    assert_eq!(fs::read_to_string(neighbour.path().join("file")).unwrap(), "mine");
    assert_eq!(neighbour.path().metadata().unwrap().mode() & 0o777, 0o755);
}

#[test]
fn a_file_is_written_only_inside_the_directory() {
    let (sandbox, outside) = (Sandbox::new(), open_folder());
    symlink(outside.path(), sandbox.keeper.dir().join("out")).unwrap();
    symlink(outside.path().join("new"), sandbox.keeper.dir().join("dangling")).unwrap();
    for path in ["../escape", "a/../../escape", "out/escape", "dangling", outside.path().join("x").to_str().unwrap()] {
        let error = sandbox.keeper.write_file(Path::new(path), b"").unwrap_err();
        assert!(error.to_string().contains("leads outside"), "{path}: {error}");
    }
    assert!(is_empty(outside.path()));
    sandbox.keeper.write_file(Path::new("./a/b/c"), b"text").unwrap();
    assert_eq!(sandbox.read("a/b/c"), "text");
}

#[test]
fn a_copy_keeps_modes_and_links_and_shares_nothing_with_its_source() {
    let (prepared, sandbox) = (Sandbox::with(Some("nobody"), None), Sandbox::with(Some("nobody"), None));
    let prepare = r#"mkdir data; head -c 5000000 /dev/urandom >data/big; echo 1 >data/small; chmod 640 data/big;
        ln -s data/big relative; ln -s "$PWD/data/small" absolute; chmod 510 data; chmod 750 ."#;
    assert!(prepared.run(&prepared.shell(prepare)).success);
    sandbox.keeper.copy_from(prepared.keeper.dir(), &Cancel::new()).unwrap();
    let listing =
        |sandbox: &Sandbox| sandbox.run(&sandbox.shell("find . -printf '%p %y %m %u\n' | sort; cksum relative")).output;
    assert_eq!(listing(&sandbox), listing(&prepared));
    assert!(sandbox.run(&sandbox.shell("echo 2 >absolute")).success);
    assert_eq!([prepared.read("data/small"), sandbox.read("data/small")], ["1\n", "2\n"]);

    let cancel = Cancel::new();
    cancel.cancel();
    assert!(matches!(Sandbox::new().keeper.copy_from(prepared.keeper.dir(), &cancel), Err(Error::Interrupted)));
}

#[test]
fn an_unusable_parent_is_refused() {
    let folder = open_folder();
    fs::write(folder.path().join("file"), "").unwrap();
    for parent in ["missing", "file"] {
        let refusal = RunDirectory::create(&folder.path().join(parent));
        assert!(matches!(&refusal, Err(Error::Refused(message)) if message.contains("--temp-dir")), "{refusal:?}");
    }
}

#[test]
fn the_run_directory_waits_for_the_keepers_inside_it() {
    let Sandbox { keeper, run, parent } = Sandbox::new();
    assert!(!run.close().complete);
    keeper.write_file(Path::new("still-here"), b"").unwrap();
    drop(keeper);
    eventually("the run's directory is gone", || is_empty(parent.path()).then_some(()));
}

#[cfg(target_os = "linux")]
#[test]
fn trials_are_kept_apart_wherever_the_filesystem_takes_the_hint() {
    use rustix::fs::{IFlags, ioctl_getflags};
    let parent = open_folder();
    let run = RunDirectory::create(parent.path()).unwrap();
    let flags = ioctl_getflags(fs::File::open(run.path()).unwrap());
    let is_taken = crate::process::files::spread_children(parent.path()).is_ok();
    assert_eq!(flags.is_ok_and(|flags| flags.contains(IFlags::TOPDIR)), is_taken);
}

#[test]
fn a_used_copy_is_mended_in_place_whatever_a_trial_did_to_it() {
    let (prepared, sandbox) = (Sandbox::with(Some("nobody"), None), Sandbox::with(Some("nobody"), None));
    let prepare = "mkdir folder; head -c 34000000 /dev/urandom >big; for name in grown cut gone linked folder/file; do
        head -c 200000 /dev/urandom >$name; done; : >empty";
    assert!(prepared.run(&prepared.shell(prepare)).success);
    let shell = |sandbox: &Sandbox, script: &str| sandbox.run(&sandbox.shell(script)).output;
    let copy = || sandbox.keeper.copy_from(prepared.keeper.dir(), &Cancel::new()).unwrap();
    copy();
    let inode = shell(&sandbox, "stat -c %i big");
    // The changes to `big` leave its size and its time as they were.
    let trial = r#"touch -r big time; for at in 5 33999999; do printf wrong | dd of=big bs=1 count=1 seek=$at conv=notrunc
        done 2>/dev/null; touch -r time big; echo more >>grown; truncate -s 5000 cut; rm gone; chmod 600 cut; echo 1 >empty
        echo mine >linked; ln linked "$TMPDIR/outside"; rm -r folder; ln -s "$TMPDIR" folder; mkdir -p new/deep"#;
    assert_eq!(shell(&sandbox, trial), "");
    copy();
    let listing = "find . -printf '%p %y %m %u\\n' | sort; find . -type f -exec cksum {} + | sort";
    assert_eq!(shell(&sandbox, listing), shell(&prepared, listing));
    assert_eq!(shell(&sandbox, "stat -c %i big"), inode);
    assert_eq!(shell(&sandbox, r#"cd "$TMPDIR"; ls; cat outside"#), "outside\nmine");
}

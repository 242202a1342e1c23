use super::formats::{Coverage, MOST_FRAMES, StackReader, without_processes};
use super::names::stable;
use super::py_spy_log::Missed;
use crate::plan::secrets::Secrets;

fn lines(reader: &StackReader<'_>) -> Vec<String> {
    reader.stacks.iter().map(|(frames, count)| format!("{} {count}", frames.collect::<Vec<_>>().join(";"))).collect()
}

#[test]
fn names_lose_what_differs_between_builds() {
    for (frame, name) in [
        ("app::parse::h0123456789abcdef", "app::parse"),
        ("app[1a2b3c4d5e6f7a8b]::parse", "app::parse"),
        ("parse.constprop.0.isra.0", "parse"),
        ("app::parse::h0123456789abcdef (.llvm.9912)", "app::parse"),
        ("parse+0x1f", "parse"),
        ("view (shop/views.py:118)", "view (shop/views.py)"),
        ("view (/tmp/run/source-1a2b3c4d/my shop/views.py:7)", "view (views.py)"),
        ("handle (file:///tmp/source-99/app.mjs:3:14)", "handle (app.mjs)"),
        ("next (/srv/old/node_modules/express/lib/router.js)", "next (express/lib/router.js)"),
        ("emit (node:events:497)", "emit (node:events)"),
        ("Shop$$Lambda$42/0x0000000800c0b000.run_[j]", "Shop$$Lambda.run"),
        ("Shop$$Lambda.0x00007f2a8c0b1000.run", "Shop$$Lambda.run"),
        ("/usr/lib/x86_64-linux-gnu/libc.so.6", "libc.so.6"),
        ("<[u8; 4] as Read>::read", "<[u8: 4] as Read>::read"),
        ("net/http.(*conn).serve.func1", "net/http.(*conn).serve.func1"),
        ("operator/", "operator/"),
        ("", "[unknown]"),
    ] {
        assert_eq!(stable(frame), name, "{frame}");
    }
}

#[test]
fn folded_stacks_are_summed_and_remarks_passed_over() {
    let mut secrets = Secrets::default();
    secrets.add("env.TOKEN", "hunter2-hunter2");
    let mut reader = StackReader::new(&secrets);
    let text =
        "\u{feff}main;a (x.py:1) 3\r\nProfiling done.\nmain;a (x.py:9) 4\n\nmain;hunter2-hunter2 1\nmain;b 0\nc -1";
    reader.folded(text.as_bytes(), |stack| Some(stack)).unwrap();
    assert_eq!(lines(&reader), ["main;a (x.py) 7", "main;{{env.TOKEN}} 1"]);
}

#[test]
fn a_deep_stack_keeps_its_innermost_calls() {
    let secrets = Secrets::default();
    let mut reader = StackReader::new(&secrets);
    reader.folded(format!("main;{}leaf 1", "again;".repeat(100_000)).as_bytes(), |stack| Some(stack)).unwrap();
    assert_eq!(lines(&reader), [format!("{}leaf 1", "again;".repeat(MOST_FRAMES - 1))]);
}

#[test]
fn py_spys_processes_are_no_functions() {
    let stack = r#"process 1:"sh -c a;b";process 2:"python -c "x"";run (app.py)"#;
    assert_eq!(without_processes(stack), Some("run (app.py)"));
    assert_eq!(without_processes(r#"process 1:"sh";process 2:"python""#), None);
}

#[test]
fn perfs_samples_are_read_outermost_first() {
    let secrets = Secrets::default();
    let mut reader = StackReader::new(&secrets);
    let text = " 44 10.500000: cpu-clock:u: \n\t  2cac4 Cost::pay (/tmp/my app)\n\t  891f4 [unknown] (/usr/lib/libc.so.6)\n\
                \tffffffffffffffff [unknown] ([unknown])\n\n 45 12.000000: cpu-clock:u: \n\n";
    assert_eq!(reader.perf_script(text.as_bytes()).unwrap(), Coverage { seconds: 1.5, is_user_only: true });
    assert_eq!(lines(&reader), ["[libc.so.6];Cost::pay 1", "[unknown] 1"]);
}

#[test]
fn the_applications_functions_are_told_from_those_of_libraries() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("shop")).unwrap();
    std::fs::write(folder.path().join("shop/__init__.py"), "").unwrap();
    let secrets = Secrets::default();
    let mut reader = StackReader::new(&secrets);
    let folded = format!(
        "run (/v/site-packages/gunicorn/app.py);cart ({}/shop/views.py);deepcopy (/usr/lib/python3.11/copy.py) 1\n\
         emit (node:events:4);next (/a/node_modules/express/router.js);show (file:///a/app.mjs:3:1);(program) 1\n\
         java/lang/Thread.run;com/shop/Cart.total;malloc 1",
        folder.path().display()
    );
    reader.folded(folded.as_bytes(), |stack| Some(stack)).unwrap();
    let script = " 4 1.0: cpu-clock: \n\t 1 memcpy (/usr/lib/libc.so.6)\n\t 2 <alloc::Vec as Clone>::clone (/a/app)\n\
                  \t 3 app::parse (/a/app)\n\t 4 net/http.(*conn).serve (/a/app)\n";
    reader.perf_script(script.as_bytes()).unwrap();
    let own = Vec::from_iter(&reader.stacks.application);
    assert_eq!(own, ["cart (shop/views.py)", "show (app.mjs)", "com/shop/Cart.total", "app::parse"]);
}

#[test]
fn py_spy_says_what_it_missed() {
    let log = "py-spy> Sampling process 397 times a second. Press Control-C to exit.\n\n\
               py-spy> 1.02s behind in sampling, results may be inaccurate. Try reducing the sampling rate\n\
               py-spy> 1.75s behind in sampling, results may be inaccurate. Try reducing the sampling rate\n\
               py-spy> Wrote raw flamegraph data to 'a'. Samples: 412 Errors: 37\n";
    assert_eq!(Missed::of(log), Missed { failed_samples: 37, seconds_behind: 1.75 });
}

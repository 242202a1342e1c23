use super::*;

fn visit_host(jar: &mut CookieJar, host: &str, path: &str, set: &[&str]) -> String {
    let (mut out, target) = (Vec::new(), RequestTarget { host, path });
    jar.send(target, &mut out);
    for header in set {
        jar.keep(target, header.as_bytes());
    }
    String::from_utf8(out).unwrap()
}

fn visit(jar: &mut CookieJar, path: &str, set: &[&str]) -> String {
    visit_host(jar, "127.0.0.1:80", path, set)
}

fn sent_after(headers: &[&str]) -> String {
    let jar = &mut CookieJar::new(true);
    visit(jar, "/", headers);
    visit(jar, "/", &[])
}

#[test]
fn a_jar_is_idle_until_a_cookie_is_set() {
    let jar = &mut CookieJar::new(true);
    visit(jar, "/", &[]);
    assert!(jar.is_idle());
    visit(jar, "/", &["a=1"]);
    assert!(!jar.is_idle());
}

#[test]
fn secure_cookies_go_by_the_peer_and_not_by_the_host() {
    for host in ["localhost", "127.0.0.1:8000", "app.localhost", "shop.example.com"] {
        for (peer_is_secure, sent) in [(true, "a=1; b=2"), (false, "b=2")] {
            let jar = &mut CookieJar::new(peer_is_secure);
            visit_host(jar, host, "/", &["a=1; Secure", "b=2"]);
            assert_eq!(visit_host(jar, host, "/", &[]), sent, "{host}");
        }
    }
}

#[test]
fn each_host_gets_its_own_cookies() {
    let jar = &mut CookieJar::new(true);
    visit_host(jar, "a.shop.test", "/", &["own=1", "shared=2; Domain=shop.test"]);
    assert_eq!(visit_host(jar, "b.shop.test", "/", &[]), "shared=2");
}

#[test]
fn a_cookie_that_the_plan_sends_is_not_sent_twice() {
    let (jar, mut header) = (&mut CookieJar::new(true), b"x=0; sid=planned".to_vec());
    visit(jar, "/", &["sid=set", "id=2"]);
    jar.send(RequestTarget { host: "127.0.0.1:80", path: "/" }, &mut header);
    assert_eq!(header, b"x=0; sid=planned; id=2");
}

#[test]
fn a_jar_minds_paths_and_domains() {
    let jar = &mut CookieJar::new(true);
    let set = ["id=all; Path=/; Secure; HttpOnly", "id=admin; Path=/admin", "here=1", "far=1; Domain=example.com"];
    visit(jar, "/shop/cart?next=/a/b", &set);
    for (path, sent, read) in [
        ("/admin/users?a=1", "id=admin; id=all", "admin"),
        ("/administrator", "id=all", "all"),
        ("/shop/pay", "here=1; id=all", "all"),
    ] {
        assert_eq!((visit(jar, path, &[]).as_str(), jar.value("id")), (sent, Some(read)));
    }
    assert_eq!(jar.value("far"), None);
    assert_eq!([jar.take_foreign(), jar.take_foreign()], [Some("far".into()), None]);
}

#[test]
fn cookies_are_kept_replaced_and_ignored() {
    assert_eq!(sent_after(&["a=1; Path=/", " b = x=y ", "a=2", "bare", "=v", "c=1\r\n 2"]), "a=2; b=x=y");
}

#[test]
fn every_usual_way_to_delete_a_cookie_works() {
    for attributes in [
        "Max-Age=0",
        "max-age=-1; Expires=Fri, 01 Jan 2999 00:00:00 GMT",
        "Expires=Thu, 01 Jan 1970 00:00:00 GMT",
        "expires=Thursday, 01-Jan-70 00:00:01 GMT",
        "Expires=Mon, 01 Jan 0001 00:00:00 GMT",
        "Expires=Wed, 9 Jun 2021 10:18:14 GMT",
        "Expires=Thu, 01 Jan 1970 00:00:00 UTC",
    ] {
        assert_eq!(sent_after(&["a=1", "b=2", &format!("a=; {attributes}")]), "b=2", "{attributes}");
    }
    for attributes in [
        "Expires=Fri, 01 Jan 2999 00:00:00 GMT",
        "Expires=Sun, 1-Jan-68 00:00:00 UTC",
        "Expires=soon",
        "Max-Age=9; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
    ] {
        assert_eq!(sent_after(&[&format!("a=1; {attributes}")]), "a=1", "{attributes}");
    }
}

#[test]
fn a_server_cannot_fill_memory_with_cookies() {
    let headers: Vec<String> = (0..=MAX_COOKIES).map(|number| format!("c{number}=v")).collect();
    let sent = sent_after(&headers.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(sent.starts_with("c1=v; ") && sent.split("; ").count() == MAX_COOKIES);
}

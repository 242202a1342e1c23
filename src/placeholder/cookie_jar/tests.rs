use super::*;

fn visit(jar: &mut CookieJar, path: &str, set: &[&str]) -> String {
    let mut out = Vec::new();
    jar.send(&"http://127.0.0.1:80".parse().unwrap(), path, &mut out);
    set.iter().for_each(|header| jar.keep(header.as_bytes()));
    String::from_utf8(out).unwrap()
}

/// Both kinds of jar must agree.
fn sent_after(headers: &[&str]) -> String {
    let [by_name, standard] = [false, true].map(|is_standard| {
        let jar = &mut CookieJar::new(is_standard);
        visit(jar, "/", headers);
        visit(jar, "/", &[])
    });
    assert_eq!(by_name, standard, "{headers:?}");
    standard
}

#[test]
fn a_standard_jar_minds_paths_and_domains() {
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
    ] {
        assert_eq!(sent_after(&["a=1", "b=2", &format!("a=; {attributes}")]), "b=2", "{attributes}");
    }
    for attributes in
        ["Expires=Fri, 01 Jan 2999 00:00:00 GMT", "Expires=soon", "Max-Age=9; Expires=Thu, 01 Jan 1970 00:00:00 GMT"]
    {
        assert_eq!(sent_after(&[&format!("a=1; {attributes}")]), "a=1", "{attributes}");
    }
}

#[test]
fn a_server_cannot_fill_memory_with_cookies() {
    let headers: Vec<String> = (0..=MAX_COOKIES).map(|number| format!("c{number}=v")).collect();
    let sent = sent_after(&headers.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(sent.starts_with("c1=v; ") && sent.split("; ").count() == MAX_COOKIES);
}

//! A person at a browser, who reads pages and works the keyboard.

use super::devtools::CROWDING;
use super::json::text;
use super::{Browser, Console, Sandbox, eventually};
use serde_json::{Value, json};

/// What a visitor needs of any browser.
pub trait Steered {
    fn go_to(&mut self, url: &str);
    /// A page that is being left answers nothing.
    fn ask(&mut self, expression: &str) -> Option<Value>;
    /// Tab, Enter and Backspace are their control characters.
    fn press(&mut self, key: char);
    fn set_width(&mut self, width: u32);
    fn complaints(&self) -> Vec<&Value>;
}

impl Steered for Browser {
    fn go_to(&mut self, url: &str) {
        self.visit(url);
    }

    fn ask(&mut self, expression: &str) -> Option<Value> {
        let reply = self.try_call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        reply.ok()?["result"].get("value").cloned()
    }

    fn press(&mut self, key: char) {
        match key {
            '\u{8}' => self.press_key("Backspace", 8, ""),
            '\t' => self.press_tab(),
            '\r' => self.press_key("Enter", 13, "\r"),
            ' ' => self.press_key(" ", 32, " "),
            _ => self.press_key(&key.to_string(), 0, &key.to_string()),
        }
    }

    fn set_width(&mut self, width: u32) {
        self.resize(width);
    }

    fn complaints(&self) -> Vec<&Value> {
        let is_own = |url: &str| url::Url::parse(url).unwrap().host_str() == Some("127.0.0.1");
        self.disturbances_beside(|url, _| is_own(url))
    }
}

pub struct Visitor<B = Browser> {
    pub browser: B,
    origin: String,
}

impl Sandbox {
    /// Opens a report on a phone, once it is seen to be quiet and to fit every width.
    #[track_caller]
    pub fn page(&self, name: &str) -> Visitor {
        let mut browser = Browser::start();
        let html = self.read(name);
        browser.open(&html);
        for width in [1280, 360] {
            browser.resize(width);
            assert_eq!(browser.evaluate(CROWDING), json!([]), "at {width} pixels");
        }
        assert_eq!(browser.disturbances(), Vec::<&Value>::new());
        // That has opened every fold.
        browser.open(&html);
        Visitor { browser, origin: String::new() }
    }
}

impl Visitor {
    pub fn of(console: &Console) -> Self {
        Self::with(Browser::start(), console)
    }
}

impl<B: Steered> Visitor<B> {
    pub fn with(browser: B, console: &Console) -> Self {
        let mut visitor = Self { browser, origin: String::new() };
        visitor.browser.set_width(1280);
        visitor.enter(console);
        visitor
    }

    pub fn enter(&mut self, console: &Console) {
        self.origin = format!("http://127.0.0.1:{}", console.port);
        self.browser.go_to(&console.address);
    }

    pub fn go(&mut self, path: &str) {
        self.browser.go_to(&format!("{}{path}", self.origin));
    }

    #[track_caller]
    pub fn read(&mut self, expression: &str) -> String {
        text(&self.browser.ask(expression).expect(expression)).into()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        let asked = format!("document.readyState === 'complete' && !!({condition})");
        let was_met = eventually(|| self.browser.ask(&asked) == Some(true.into()));
        assert!(was_met, "`{condition}` never held on:\n{}", self.read("document.body.innerText"));
    }

    #[track_caller]
    pub fn sees(&mut self, words: &str) {
        self.sees_in("body", words);
    }

    #[track_caller]
    pub fn sees_in(&mut self, selector: &str, words: &str) {
        self.until(&format!("document.querySelector({}).innerText.includes({})", json!(selector), json!(words)));
    }

    #[track_caller]
    pub fn counts(&mut self, selector: &str, comparison: &str) {
        self.until(&format!("document.querySelectorAll({}).length {comparison}", json!(selector)));
    }

    #[track_caller]
    pub fn sees_without_scrolling(&mut self, selector: &str) {
        let fits = "box => box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth";
        self.until(&format!("({fits})(document.querySelector({}).getBoundingClientRect())", json!(selector)));
    }

    /// Gets there from the top of the page with the Tab key alone.
    #[track_caller]
    pub fn tab_to(&mut self, test: &str) {
        self.browser.ask("document.querySelector('.skip').focus()");
        let is_there = format!("(at => at !== document.body && {test})(document.activeElement)");
        let is_reached = (0..150).any(|_| {
            self.browser.press('\t');
            self.browser.ask(&is_there) == Some(true.into())
        });
        assert!(is_reached, "no element with `{test}` takes the focus");
    }

    #[track_caller]
    pub fn press(&mut self, label: &str) {
        self.tab_to(&format!("at.innerText.startsWith({})", json!(label)));
        self.browser.press('\r');
    }

    #[track_caller]
    pub fn fill(&mut self, field: &str, typed: &str) {
        self.tab_to(&format!("at.name === '{field}'"));
        for key in typed.chars() {
            self.browser.press(key);
        }
    }

    pub fn tick_two(&mut self) {
        for _ in 0..2 {
            self.tab_to("at.name === 'run' && !at.checked");
            self.browser.press(' ');
        }
    }

    pub fn path(&mut self) -> String {
        self.read("location.pathname + location.search")
    }

    #[track_caller]
    pub fn assert_fits_a_phone(&mut self) {
        self.browser.set_width(360);
        let fits = self.browser.ask("document.documentElement.scrollWidth <= innerWidth");
        assert_eq!(fits, Some(true.into()), "{}", self.path());
        self.browser.set_width(1280);
    }

    /// No script failed, the policy blocked nothing, and nothing came from elsewhere.
    #[track_caller]
    pub fn assert_undisturbed(&self) {
        assert_eq!(self.browser.complaints(), Vec::<&Value>::new());
    }
}

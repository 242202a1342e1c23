//! Lets the unit tests start keepers.

/// The test harness owns `main`, so the unit tests make the call as the binary loads.
#[expect(unsafe_code)]
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_THE_TESTS: extern "C" fn() = {
    extern "C" fn hand_over() {
        super::run_keeper_if_asked();
    }
    hand_over
};

//! System V shared memory outlives a killed process: PostgreSQL leaves a segment at every SIGKILL.

use nix::unistd::Pid;
use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

/// Removes the segments that these dead processes made, and that nobody has attached.
/// `since` rules out an older segment whose maker happened to have the same id.
pub(super) fn remove_left_by(makers: &HashSet<Pid>, since: SystemTime) {
    if makers.is_empty() {
        return;
    }
    // The kernel stamps segments from a clock that lags by up to a tick.
    let since = since.duration_since(UNIX_EPOCH).map_or(0, |time| (time.as_secs_f64() - 0.01) as i64);
    // procfs-core refuses the whole table if one owner has an id past 16 bits.
    for line in std::fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default().lines() {
        let fields: Vec<i64> = line.split_whitespace().map_while(|field| field.parse().ok()).collect();
        if let [_key, id, _mode, _size, maker, _, 0, _, _, _, _, _, _, made_at, ..] = fields[..]
            && made_at >= since
            && makers.contains(&Pid::from_raw(maker as i32))
        {
            // SAFETY: IPC_RMID does not use the buffer.
            #[expect(unsafe_code)]
            unsafe {
                libc::shmctl(id as i32, libc::IPC_RMID, std::ptr::null_mut());
            }
        }
    }
}

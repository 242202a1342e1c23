//! The user that a server runs as when Kneepoint runs as root.

use crate::error::Context;
use crate::{Error, Result};
use nix::unistd::{User, geteuid};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Refuses a user that this machine lacks. Only root switches users, so anyone else may name any.
pub(crate) fn check_user(name: &str) -> Result<()> {
    Account::to_switch_to(Some(name)).map(drop)
}

/// False if Kneepoint would switch to this user, and a folder on the way to `path` keeps that user out.
pub(crate) fn can_reach(user: Option<&str>, path: &Path) -> bool {
    Account::to_switch_to(user).ok().flatten().is_none_or(|account| account.barrier(path).is_none())
}

impl Account {
    pub fn to_switch_to(name: Option<&str>) -> Result<Option<Self>> {
        let (Some(name), true) = (name, geteuid().is_root()) else { return Ok(None) };
        let user = User::from_name(name).or_refuse(format_args!("cannot look up the user {name:?}"))?;
        let user = user.ok_or_else(|| {
            Error::Refused(format!("this machine has no user {name:?}; set `user` to one it has, such as \"nobody\""))
        })?;
        let groups = groups_of(&user).or_refuse(format_args!("cannot look up the groups of {name:?}"))?;
        Ok(Some(Self { name: user.name, uid: user.uid.as_raw(), gid: user.gid.as_raw(), groups }))
    }

    /// The outermost folder on the way to `path` whose mode keeps this user out.
    pub fn barrier<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let bars = |folder: &&Path| {
            folder.metadata().is_ok_and(|found| {
                let search_bit = match (found.uid() == self.uid, self.groups.contains(&found.gid())) {
                    (true, _) => 0o100,
                    (_, true) => 0o010,
                    _ => 0o001,
                };
                found.is_dir() && self.uid != 0 && found.mode() & search_bit == 0
            })
        };
        path.ancestors().filter(bars).last()
    }
}

/// Hands a file, folder or link to the server's user, if there is one.
pub(super) fn give(path: &Path, owner: Option<&Account>) -> io::Result<()> {
    owner.map_or(Ok(()), |owner| lchown(path, Some(owner.uid), Some(owner.gid)))
}

#[cfg(target_os = "linux")]
fn groups_of(user: &User) -> io::Result<Vec<u32>> {
    let groups = nix::unistd::getgrouplist(&std::ffi::CString::new(user.name.as_str())?, user.gid)?;
    Ok(groups.into_iter().map(|group| group.as_raw()).collect())
}

#[cfg(not(target_os = "linux"))]
fn groups_of(user: &User) -> io::Result<Vec<u32>> {
    Ok(vec![user.gid.as_raw()])
}

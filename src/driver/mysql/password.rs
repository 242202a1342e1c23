//! The ways in which a MySQL client proves that it has the password.

use crate::driver::interface::Failure;
use rsa::pkcs8::DecodePublicKey as _;
use sha1::Sha1;
use sha2::{Digest as _, Sha256};

/// The server's random challenge.
pub(super) type Nonce = [u8; 20];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plugin {
    Native,
    CachingSha2,
    /// MySQL 8 may also ask this of a user who does not exist.
    Sha256,
}

impl Plugin {
    pub fn named(name: &[u8]) -> Option<Self> {
        [Self::Native, Self::CachingSha2, Self::Sha256].into_iter().find(|plugin| plugin.name().as_bytes() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "mysql_native_password",
            Self::CachingSha2 => "caching_sha2_password",
            Self::Sha256 => "sha256_password",
        }
    }
}

pub(super) fn native_proof(password: &[u8], nonce: &Nonce) -> Vec<u8> {
    let hashed = Sha1::digest(password);
    masked(&hashed, &Sha1::new().chain_update(nonce).chain_update(Sha1::digest(hashed)).finalize())
}

pub(super) fn caching_sha2_proof(password: &[u8], nonce: &Nonce) -> Vec<u8> {
    let hashed = Sha256::digest(password);
    masked(&hashed, &Sha256::new().chain_update(Sha256::digest(hashed)).chain_update(nonce).finalize())
}

/// The password itself, for a connection that others could read.
pub(super) fn encrypted(password: &[u8], nonce: &Nonce, public_key: &[u8]) -> Result<Vec<u8>, Failure> {
    let key = rsa::PublicKey::from_public_key_pem(String::from_utf8_lossy(public_key).trim_end_matches(['\0', '\n']))
        .map_err(|_| {
        Failure::protocol("the server's RSA key cannot be read; set `connection.tls`, which needs none")
    })?;
    key.oaep_encrypt_with_rng::<Sha1, _>(&mut rand::rng(), &masked(&terminated(password), nonce)).map_err(|_| {
        Failure::rejected("mysql login", "the password is too long for the server's RSA key; set `connection.tls`")
    })
}

pub(super) fn terminated(text: &[u8]) -> Vec<u8> {
    [text, &[0]].concat()
}

fn masked(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

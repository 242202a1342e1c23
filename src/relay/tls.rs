//! Says no to optional TLS, which is the only change that the relay ever makes to a connection.
//!
//! Nothing on the wire tells a client that prefers TLS from one that insists. So the relay says no until a login fails
//! after that, and from then on lets TLS pass. A message that arrives in pieces passes as it is.

use super::protocols::{mysql, postgres};
use crate::record::calls::ServiceProtocol;

pub(super) const POSTGRES_REFUSAL: &[u8] = b"N";

/// Whether a client's first bytes ask PostgreSQL for TLS or for GSSAPI's encryption.
pub(super) fn is_postgres_request(protocol: Option<ServiceProtocol>, bytes: &[u8]) -> bool {
    let [0, 0, 0, 8, a, b, c, d] = *bytes else { return false };
    matches!(protocol, None | Some(ServiceProtocol::Postgres))
        && matches!(u32::from_be_bytes([a, b, c, d]), postgres::SSL_REQUEST | postgres::GSS_REQUEST)
}

/// Clears the flag by which MySQL's greeting offers TLS. Gives whether it was set.
pub(super) fn withdraw_mysql_offer(protocol: Option<ServiceProtocol>, bytes: &mut [u8]) -> bool {
    if !matches!(protocol, None | Some(ServiceProtocol::Mysql)) {
        return false;
    }
    let Some((position, flag)) = mysql::tls_flag_in_greeting(bytes) else { return false };
    let was_offered = bytes[position] & flag != 0;
    bytes[position] &= !flag;
    was_offered
}

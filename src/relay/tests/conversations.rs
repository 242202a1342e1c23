//! A conversation in each protocol, with its awkward cases.

use super::Conversation;
use crate::relay::socket::LinkSide::{Client, Service};

pub const DEPRECATE_EOF: u32 = 1 << 24;
pub const QUERY_ATTRIBUTES: u32 = 1 << 27;

pub fn all() -> Vec<Conversation> {
    vec![postgres(), mysql(0), mysql(DEPRECATE_EOF | QUERY_ATTRIBUTES), redis(), http()]
}

/// Each is its type's letter, then its body.
pub fn postgres_messages(messages: &[&[u8]]) -> Vec<u8> {
    let frame = |message: &&[u8]| [&message[..1], &(message.len() as u32 + 3).to_be_bytes(), &message[1..]].concat();
    messages.iter().flat_map(frame).collect()
}

pub fn postgres_login() -> Conversation {
    vec![
        (Client, b"\0\0\0\x20\0\x03\0\0user\0app\0database\0shop\0\0".to_vec()),
        (Service, postgres_messages(&[b"R\0\0\0\0", b"Sstandard_conforming_strings\0on\0", b"ZI"])),
    ]
}

pub fn postgres() -> Conversation {
    const EXECUTE: &[u8] = b"E\0\0\0\0\0";
    const BIND: &[u8] = b"B\0\0\0\0\0\0\0\0";
    const BIND_7: &[u8] = b"B\0s1\0\0\x01\0\x01\0\x01\0\0\0\x04\0\0\0\x07\0\0";
    const ROW: &[u8] = b"D\0\x01\0\0\0\x01x";
    type Messages = &'static [&'static [u8]];
    let exchanges: [(Messages, Messages); 11] = [
        (&[b"Ps1\0SELECT a FROM t WHERE id = $1\0\0\0", b"DSs1\0", b"H"], &[b"1", b"t\0\x01\0\0\0\x17", b"T\0\0"]),
        (&[b"QSELECT 'secret'; UPDATE t SET a = 2\0"], &[b"T\0\0", ROW, b"CSELECT 1\0", b"CUPDATE 4\0", b"ZI"]),
        (
            &[b"P\0BEGIN\0\0\0", BIND, EXECUTE, BIND_7, EXECUTE, b"S"],
            &[b"1", b"2", b"CBEGIN\0", b"2", ROW, b"Nnotice\0\0", ROW, b"CSELECT 2\0", b"ZT"],
        ),
        (&[BIND_7, EXECUTE, BIND_7, EXECUTE, b"S"], &[b"2", b"EC22012\0\0", b"ZE"]),
        (&[b"QROLLBACK\0"], &[b"CROLLBACK\0", b"ZI", b"A\0\0\0\x01news\0\0"]),
        (&[b"P\0COPY t FROM STDIN\0\0\0", BIND, EXECUTE, b"S"], &[b"1", b"2", b"G\0\0\0"]),
        (&[b"d1\n", b"d2\n", b"c", b"S"], &[b"CCOPY 2\0", b"ZI"]),
        (&[b"P\0SELEKT 1\0\0\0", b"H"], &[b"EC42601\0\0"]),
        (&[BIND, EXECUTE, b"S"], &[b"ZI"]),
        (&[BIND_7, EXECUTE, b"H"], &[b"2", ROW, b"s"]),
        (&[EXECUTE, b"S"], &[b"CSELECT 0\0", b"ZI"]),
    ];
    let mut conversation = postgres_login();
    for (requests, replies) in exchanges {
        conversation.extend([(Client, postgres_messages(requests)), (Service, postgres_messages(replies))]);
    }
    conversation
}

pub fn mysql_packets(first_number: u8, bodies: &[&[u8]]) -> Vec<u8> {
    let frame = |(body, number): (&&[u8], u8)| [&body.len().to_le_bytes()[..3], &[number], body].concat();
    bodies.iter().zip(first_number..).flat_map(frame).collect()
}

/// The service offers everything, and the client takes `capabilities`.
pub fn mysql_login(capabilities: u32) -> Conversation {
    let greeting = [b"\x0a8.4.0\0\x01\0\0\0saltsalt\0\xff\xff\x21\x02\0\xff\xff\x15".as_slice(), &[0; 23]].concat();
    let handshake = [&(capabilities | 0x8209).to_le_bytes()[..], &[0; 28], b"app\0\x02pwshop\0"].concat();
    vec![
        (Service, mysql_packets(0, &[&greeting])),
        (Client, mysql_packets(1, &[&handshake])),
        (Service, mysql_packets(2, &[b"\x01\x03", b"\0\0\0\x02\0\0\0"])),
    ]
}

pub fn mysql(capabilities: u32) -> Conversation {
    const COLUMN: &[u8] = b"\x03def";
    let has_eof = capabilities & DEPRECATE_EOF == 0;
    let has_attributes = capabilities & QUERY_ATTRIBUTES != 0;
    let end = |status: u8| if has_eof { vec![0xfe, 0, 0, status, 0] } else { vec![0xfe, 0, 0, status, 0, 0, 0] };
    let eof = if has_eof { mysql_packets(1, &[&end(2)]) } else { Vec::new() };
    let result = |rows: &[&[u8]], status| {
        [mysql_packets(1, &[b"\x01", COLUMN]), eof.clone(), mysql_packets(4, rows), mysql_packets(9, &[&end(status)])]
            .concat()
    };
    let attributes: &[u8] = if has_attributes { b"\x01\x01\0\x01\xfe\0\x02id\x03abc" } else { b"" };
    let query = |sql: &str| mysql_packets(0, &[&[b"\x03", attributes, sql.as_bytes()].concat()]);
    let (types, same_types): (&[u8], &[u8]) =
        if has_attributes { (b"\x01\0\x01\x03\0\0", b"\x01\0\0") } else { (b"\0\x01\x03\0", b"\0\0") };
    let execute = |types: &[u8], value: i32| {
        mysql_packets(0, &[&[b"\x17\x05\0\0\0\0\x01\0\0\0", types, &value.to_le_bytes()].concat()])
    };
    let described = [mysql_packets(2, &[COLUMN]), eof.clone()].concat().repeat(2);
    let exchanges = [
        (query("SELECT a FROM t WHERE b = \"secret\""), result(&[b"\x01x", b"\0", b"\xfb"], 2)),
        (query("BEGIN"), mysql_packets(1, &[b"\0\0\0\x03\0\0\0"])),
        (
            mysql_packets(0, &[b"\x16SELECT a FROM t WHERE id = ?"]),
            [mysql_packets(1, &[b"\0\x05\0\0\0\x01\0\x01\0\0\0\0"]), described].concat(),
        ),
        (execute(types, 7), result(&[b"\0\0\x01x"], 3)),
        (execute(same_types, -8), result(&[], 3)),
        (query("DELETE FROM t"), mysql_packets(1, &[b"\xff\xff\xff\x01\x01", b"\xff\xbd\x04#40001deadlock"])),
        (mysql_packets(0, &[b"\x0e"]), mysql_packets(1, &[b"\0\0\0\x02\0\0\0"])),
        (
            query("CALL p(1)"),
            [result(&[b"\x01x"], 10), result(&[b"\x01y"], 10), mysql_packets(9, &[b"\0\0\0\x02\0\0\0"])].concat(),
        ),
        (query("LOAD DATA LOCAL INFILE 'f' INTO TABLE t"), mysql_packets(1, &[b"\xfbf"])),
        (
            [mysql_packets(0, &[b"\x03 is no query\n"]), mysql_packets(1, &[b""])].concat(),
            mysql_packets(2, &[b"\0\x01\0\x02\0\0\0"]),
        ),
    ];
    let mut conversation = mysql_login(capabilities);
    for (request, reply) in exchanges {
        conversation.extend([(Client, request), (Service, reply)]);
    }
    conversation
}

/// Commands are split at semicolons, and their words at spaces.
pub fn redis_commands(commands: &str) -> Vec<u8> {
    let mut wire = String::new();
    for command in commands.split("; ") {
        wire += &format!("*{}\r\n", command.split(' ').count());
        for word in command.split(' ') {
            wire += &format!("${}\r\n{word}\r\n", word.len());
        }
    }
    wire.into_bytes()
}

pub fn redis() -> Conversation {
    let confirm = |kind: &str, count| format!("*3\r\n${}\r\n{kind}\r\n$1\r\na\r\n:{count}\r\n", kind.len());
    let message = "*3\r\n$7\r\nmessage\r\n$1\r\na\r\n$2\r\nhi\r\n";
    let exchanges = [
        ("AUTH secret; get user:1; GET user:2", "+OK\r\n$4\r\na\r\nb\r\n$-1\r\n".to_owned()),
        ("MULTI; BLPOP jobs 0; EXEC", "+OK\r\n+QUEUED\r\n*1\r\n*-1\r\n".to_owned()),
        (
            "HGETALL cart:9",
            ">2\r\n$10\r\ninvalidate\r\n_\r\n|1\r\n+a\r\n,1.5\r\n%1\r\n+k\r\n~2\r\n#t\r\n(1\r\n".to_owned(),
        ),
        ("EVALSHA abc123 1 lock:7 secret", "-NOSCRIPT\r\n".to_owned()),
        ("XREAD BLOCK 0 STREAMS events $", "*-1\r\n".to_owned()),
        ("SUBSCRIBE news other", confirm("subscribe", 1) + &confirm("subscribe", 2) + message),
        ("UNSUBSCRIBE", message.to_owned() + &confirm("unsubscribe", 1) + &confirm("unsubscribe", 0)),
        ("LRANGE list 0 -1", message.to_owned()),
    ];
    let mut conversation = Vec::new();
    for (commands, replies) in exchanges {
        conversation.extend([(Client, redis_commands(commands)), (Service, replies.into_bytes())]);
    }
    conversation.extend([(Client, b"\r\nPING\r\n".to_vec()), (Service, b"+PONG\r\n".to_vec())]);
    conversation
}

pub fn http() -> Conversation {
    let exchanges = [
        (
            "GET /rates?key=secret HTTP/1.1\r\n\r\nHEAD /users/7 HTTP/1.1\r\n\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
        ),
        ("POST /pay HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n", "HTTP/1.1 100 Go\r\n\r\n"),
        (
            "3;a=b\r\nabc\r\n0\r\n\r\n",
            "HTTP/1.1 503 No\r\nTransfer-Encoding: gzip, chunked\r\n\r\nA\r\n0123\r\n\r\n89\r\n0\r\nSum: 1\r\n\r\n",
        ),
        ("DELETE /cart HTTP/1.1\r\n\r\n", "HTTP/1.1 204 Done\r\n\r\n"),
        ("PUT /cart HTTP/1.1\r\nContent-Length: 3\r\n\r\nGET", "HTTP/1.0 200 OK\r\n\r\nup to the end"),
    ];
    exchanges.iter().flat_map(|&(request, reply)| [(Client, request.into()), (Service, reply.into())]).collect()
}

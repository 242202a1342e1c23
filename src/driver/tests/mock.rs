//! A server that follows a script, and the faults that every driver must name.

use super::client::{Client, Constructor, Target, failed};
use super::server::TIMEOUT;
use crate::driver::{Driver, Effect, Failure, Settings};
use serde_json::Value;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone)]
pub enum Step {
    /// Reads until these bytes have come.
    Await(&'static [u8]),
    Send(Vec<u8>),
    /// What a function makes of all that has come.
    Answer(fn(&[u8]) -> Vec<u8>),
    /// A byte at a time, with a turn for the client after each.
    Trickle(Vec<u8>),
    /// Over and over, until the client hangs up.
    Repeat(Vec<u8>),
    Close,
    Reset,
}

/// Serves one connection on the test's runtime. When its script runs out, it goes on reading.
pub struct Mock {
    pub port: u16,
    received: Arc<Mutex<Vec<u8>>>,
}

impl Mock {
    pub async fn start(script: impl Into<Vec<Step>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), received: Arc::default() };
        let (script, received) = (script.into(), mock.received.clone());
        tokio::spawn(async move { play(listener.accept().await?.0, script, &received).await });
        mock
    }

    pub async fn has_received(&self, marker: &[u8]) {
        let watch = async {
            while memchr::memmem::find(&self.received(), marker).is_none() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(TIMEOUT, watch).await.unwrap();
    }

    pub fn received(&self) -> Vec<u8> {
        self.received.lock().unwrap().clone()
    }
}

async fn play(mut stream: TcpStream, script: Vec<Step>, received: &Mutex<Vec<u8>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut seen = 0;
    for step in script {
        match step {
            Step::Await(marker) => loop {
                if let Some(position) = memchr::memmem::find(&received.lock().unwrap()[seen..], marker) {
                    seen += position + marker.len();
                    break;
                }
                receive(&mut stream, received).await?;
            },
            Step::Send(bytes) => stream.write_all(&bytes).await?,
            Step::Answer(answer) => {
                let bytes = answer(&received.lock().unwrap());
                stream.write_all(&bytes).await?;
            }
            Step::Trickle(bytes) => {
                for byte in bytes {
                    stream.write_u8(byte).await?;
                    tokio::task::yield_now().await;
                }
            }
            Step::Repeat(bytes) => loop {
                stream.write_all(&bytes).await?;
            },
            // Dropping a socket with unread bytes would reset it.
            Step::Close => stream.shutdown().await?,
            Step::Reset => return stream.set_zero_linger(),
        }
    }
    loop {
        receive(&mut stream, received).await?;
    }
}

async fn receive(stream: &mut TcpStream, received: &Mutex<Vec<u8>>) -> io::Result<()> {
    let mut bytes = Vec::with_capacity(1 << 16);
    if stream.read_buf(&mut bytes).await? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    received.lock().unwrap().extend(bytes);
    Ok(())
}

/// One call to a scripted server.
pub struct Dialogue<D> {
    pub constructor: Constructor<D>,
    pub settings: Settings,
    /// The server's part up to the end of the request.
    pub opening: Vec<Step>,
    pub call: Value,
}

impl<D: Driver> Dialogue<D> {
    /// A client whose server takes these steps once it has the request.
    pub async fn client(&self, answer: &[Step]) -> Client<D> {
        let mock = Mock::start([&self.opening, answer].concat()).await;
        Target::new(self.constructor, mock.port, self.settings.clone()).connect().await.unwrap()
    }

    pub async fn outcome(&self, answer: &[Step]) -> Result<Value, Failure> {
        self.client(answer).await.call(self.call.clone()).await
    }

    /// The reply is read however it arrives, and no part of it passes for a success or for a refusal.
    pub async fn needs_the_whole_reply(&self, reply: &[u8], value: Value) {
        for step in [Step::Send(reply.into()), Step::Trickle(reply.into())] {
            let mut client = self.client(&[step]).await;
            assert_eq!(client.call(self.call.clone()).await.unwrap(), value);
            assert!(client.is_open());
        }
        for length in 0..reply.len() {
            for (ending, cause) in [(Step::Close, "closed"), (Step::Reset, "reset")] {
                let mut client = self.client(&[Step::Send(reply[..length].into()), ending]).await;
                let failure = client.call(self.call.clone()).await.unwrap_err();
                let is_ambiguous = matches!(failure.effect, Effect::Unknown | Effect::Unanswered);
                assert!(
                    failure.cause.to_string() == cause && is_ambiguous && !client.is_open(),
                    "at {length}: {failure:?}"
                );
            }
        }
        failed(self.outcome(&[Step::Close]).await, "closed", Effect::Unknown);

        let all_but_the_end = Step::Send(reply[..reply.len() - 1].into());
        failed(self.outcome(&[all_but_the_end, Step::Close]).await, "closed", Effect::Unknown);
    }

    /// `endless` is the start of a reply, and a piece that may follow it any number of times.
    pub async fn gives_up_on_garbage_and_an_endless_reply(&self, endless: [Vec<u8>; 2]) {
        let mut client = self.client(&[Step::Send(b"<html>\xff\x1b[2J</html>\r\n\r\n".into())]).await;
        let detail = failed(client.call(self.call.clone()).await, "protocol error", Effect::Unknown);
        assert!(!detail.contains(char::is_control) && !client.is_open(), "{detail}");
        let [start, piece] = endless;
        let mut client = self.client(&[Step::Send(start), Step::Repeat(piece)]).await;
        failed(client.call(self.call.clone()).await, "reply too large", Effect::Unknown);
        assert!(!client.is_open());
    }
}

//! Why a server's processes were not observed.

use crate::humanize::{list, printable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub(crate) enum NotObserved {
    /// It is `detached`, and has no `pid`.
    Detached,
    /// Its address is not on loopback.
    Remote,
    /// No process that Kneepoint can see listens at its address.
    NoOwner,
    /// Its socket belongs to a user whose processes Kneepoint may not look into.
    OtherUser { user: String },
    /// The owner of its socket does nothing but pass connections on.
    Forwarder { program: String },
    /// The owner of its socket may pass requests on.
    Proxy { program: String },
    /// The owner of its socket calls a local server that the plan does not name.
    MayForward { program: String, port: u16 },
    /// Only a shell or a supervisor holds its socket.
    Supervisor { program: String },
    /// Unrelated programs hold its socket.
    SeveralPrograms { programs: Vec<String> },
    /// Kneepoint's process holds its socket, or one that Kneepoint started as another server.
    OwnProcess,
    /// Its processes count as another server's.
    CountedElsewhere,
    /// Both sides of a pair were under load at once.
    SharedByPair,
    /// One of its root processes ended, or a new one began to serve.
    Replaced,
}

impl NotObserved {
    /// A clause to follow "because".
    pub fn reason(&self) -> String {
        let reason = match self {
            Self::Detached => "it is detached from Kneepoint's processes".into(),
            Self::Remote => "its address is not on loopback".into(),
            Self::NoOwner => "no process that Kneepoint can see listens at its address".into(),
            Self::OtherUser { user } => {
                format!("its socket belongs to the user {user}, whose processes Kneepoint may not look into")
            }
            Self::Forwarder { program } => format!("the process found is {program}, which only forwards connections"),
            Self::Proxy { program } => format!("its socket belongs to {program}, which may pass the requests on"),
            Self::MayForward { program, port } => format!(
                "its socket belongs to {program}, which connects to port {port} of this machine and may be a proxy"
            ),
            Self::Supervisor { program } => format!("only {program} holds its socket, and that starts other programs"),
            Self::SeveralPrograms { programs } => {
                format!("{} hold its socket, and Kneepoint cannot tell which serves", list(programs))
            }
            Self::OwnProcess => "it runs inside Kneepoint, or inside another server that Kneepoint started".into(),
            Self::CountedElsewhere => "its processes count as those of another server of the plan".into(),
            Self::SharedByPair => "both sides of the pair were up at once, and may have shared it".into(),
            Self::Replaced => "its processes were replaced or ended during the trial".into(),
        };
        printable(&reason)
    }

    /// A sentence.
    pub fn remedy(&self) -> String {
        const PID: &str = "pid = { run = [...] }, a command that prints the id of";
        match self {
            Self::Remote => format!("If it runs on this machine, give it {PID} its root process in a plan."),
            Self::OtherUser { .. } => {
                format!("Run Kneepoint as that user or as root, or in a plan give the server {PID} its root process.")
            }
            Self::Proxy { program } | Self::MayForward { program, .. } => {
                let program = printable(program);
                format!("In a plan, give it {PID} the process that does the work, which may be {program} itself.")
            }
            Self::OwnProcess | Self::CountedElsewhere => "Run it as a process of its own.".into(),
            Self::SharedByPair => "Use --pairing trials.".into(),
            Self::Replaced => {
                format!("If a supervisor replaces them, in a plan give the server {PID} that supervisor.")
            }
            _ => format!("In a plan, give it {PID} the server's root process."),
        }
    }
}

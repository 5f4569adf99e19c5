//! A request that failed, sorted by what to do about it.

use std::{error::Error, time::Duration};

use kube::core::Status;

use crate::model::Reason;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{message}")]
    Status { code: u16, message: String, retry_after: Duration },
    /// No answer, or none that can be read. A write may have been applied all the same.
    #[error("{0}")]
    Transport(String),
    /// No answer by the deadline. Unlike `Transport`, it may mean that the server is overloaded.
    #[error("no answer in time")]
    Overdue,
}

impl Failure {
    pub fn status(code: u16, message: String) -> Self {
        Self::Status { code, message, retry_after: Duration::ZERO }
    }

    pub fn denial(message: String) -> Self {
        Self::status(400, message)
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            Self::Transport(_) | Self::Overdue => None,
        }
    }

    /// The object changed or went since it was read.
    pub fn is_stale(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }

    /// The server understood and said no.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code(), Some(400..500))
            && !self.is_stale()
            && !matches!(self.code(), Some(401 | 408 | 429))
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            Self::Transport(_) | Self::Overdue => Duration::ZERO,
        }
    }

    /// The problem's reason, and its cure.
    pub fn diagnosis(&self) -> (Reason, &'static str) {
        match self.code() {
            None => (Reason::local("Unreachable"), "Check the API server and the way to it."),
            Some(401) => (Reason::local("Unauthorized"), "Check the agent's credentials."),
            Some(403) => (Reason::FORBIDDEN, "Grant the agent that permission."),
            Some(404) => (Reason::local("NotServed"), "Install a CRD that serves this version."),
            Some(_) if self.is_refusal() => {
                (Reason::local("Refused"), "Remove the cause that the server names.")
            }
            Some(_) => {
                (Reason::local("ServerError"), "Check the API server's health and its webhooks.")
            }
        }
    }

    fn transport(error: &(dyn Error + 'static)) -> Self {
        Self::Transport(super::access::cause(error))
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let seconds = status.details.map_or(0, |details| details.retry_after_seconds.min(60));
        let message = match status.message.trim_end_matches('.') {
            "" => format!("HTTP status {}", status.code),
            message => message.to_owned(),
        };
        // A webhook or an admission policy picks its own code, even 409 or 500.
        if ["\" denied the request", "' denied request"].iter().any(|words| message.contains(words))
        {
            return Self::denial(message);
        }
        Self::Status {
            code: status.code,
            message,
            retry_after: Duration::from_secs(seconds.into()),
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => (*status).into(),
            other => Self::transport(&other),
        }
    }
}

macro_rules! transport_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::transport(&error)
            }
        }
    )*};
}

transport_errors!(
    http::Error,
    kube::core::request::Error,
    serde_json::Error,
    std::io::Error,
    tokio::task::JoinError
);

impl From<tokio::time::error::Elapsed> for Failure {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Overdue
    }
}

//! Where the agent's log goes, and in what form.

use std::io;

use tracing::{Level, field::Field};
use tracing_subscriber::{
    Layer, Registry,
    filter::Targets,
    fmt::{self, format},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use super::journal::Journal;
use crate::{
    model::settings::{LogFormat, LogLevel},
    platform,
};

pub(super) type Sink = Box<dyn Layer<Registry> + Send + Sync>;

pub fn init(format: LogFormat, level: LogLevel) {
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let sink = match format {
        LogFormat::Json => json(),
        LogFormat::Text => text(),
        // If stderr goes to the journal, text beside a native entry would be there twice.
        _ if platform::stderr_is_the_journal() => Journal::or(text()).boxed(),
        LogFormat::Auto if !in_pod => text(),
        LogFormat::Auto | LogFormat::Journal => Journal::default().and_then(text()).boxed(),
    };
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // Libraries repeat a fault at every retry, and may quote a response or a credential.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(sink.with_filter(ours)).init();
}

fn stderr() -> fmt::Layer<Registry, format::DefaultFields, format::Format, fn() -> io::Stderr> {
    // Reporting a closed stderr on stderr would panic.
    fmt::layer().log_internal_errors(false).with_target(false).with_writer(io::stderr as _)
}

/// The message alone: it is a whole sentence, and the fields would repeat it.
fn text() -> Sink {
    let message = format::debug_fn(|out, field: &Field, value| match field.name() {
        "message" => write!(out, "{value:?}"),
        _ => Ok(()),
    });
    stderr().fmt_fields(message).boxed()
}

fn json() -> Sink {
    stderr().json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
}

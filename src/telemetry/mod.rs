//! Where the agent's log goes, and in what form.

pub mod log;

use std::io;

use tracing::{Level, field::Field};
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::{
    Layer, Registry,
    filter::Targets,
    fmt::{self, format},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::config::{Log, LogFormat, LogLevel};

type Sink = Box<dyn Layer<Registry> + Send + Sync>;

pub fn init(settings: &Log, node_name: &str) {
    log::name_node(node_name);
    let sink = match settings.format {
        LogFormat::Json => json(),
        LogFormat::Journal => journal().unwrap_or_else(text),
        LogFormat::Auto if stderr_is_the_journal() => journal().unwrap_or_else(text),
        LogFormat::Auto | LogFormat::Text => text(),
    };
    let level = match settings.level {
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

fn journal() -> Option<Sink> {
    let priorities = PriorityMappings {
        info: Priority::Informational,
        debug: Priority::Debug,
        ..PriorityMappings::new()
    };
    let layer =
        tracing_journald::layer().ok()?.with_field_prefix(None).with_priority_mappings(priorities);
    Some(layer.with_syslog_identifier("nodeward".into()).boxed())
}

/// systemd names the stream that it connected, as `device:inode`. A child may inherit the
/// variable without the stream.
fn stderr_is_the_journal() -> bool {
    let stream =
        nix::sys::stat::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM").is_ok_and(|named| named == stream))
}

//! Where the agent's log goes, and in what form.

use std::{
    cell::Cell,
    io::{self, ErrorKind, Write},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tracing::{Dispatch, Level, dispatcher, field::Field};
use tracing_subscriber::{
    Layer, Registry,
    fmt::{self, format},
    layer::SubscriberExt,
};

use super::{journal::Journal, log::OUTPUT, queue::Queue};
use crate::{
    model::settings::{LogFormat, LogLevel},
    platform,
};

/// How long an exit waits for a sink that takes nothing.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Sink = Box<dyn Layer<Registry> + Send + Sync>;
type Clock = fn(&mut format::Writer<'_>) -> std::fmt::Result;

thread_local! {
    /// When the entry that this thread is writing was made.
    static MADE: Cell<Timestamp> = const { Cell::new(Timestamp::UNIX_EPOCH) };
}

pub fn init(format: LogFormat, level: LogLevel) {
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let queues = match format {
        LogFormat::Json => vec![queue("stderr", json())],
        LogFormat::Text => vec![queue("stderr", text())],
        // If stderr goes to the journal, text beside a native entry would be there twice.
        _ if platform::stderr_is_the_journal() => {
            vec![queue("journal", Journal::or(text()).boxed())]
        }
        LogFormat::Auto if !in_pod => vec![queue("stderr", text())],
        LogFormat::Auto | LogFormat::Journal => {
            vec![queue("journal", Journal::default().boxed()), queue("stderr", text())]
        }
    };
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    OUTPUT.get_or_init(|| (level, queues));
}

/// Ends when every entry is written, or none has been for [`PATIENCE`].
pub async fn flush() {
    let queues = || OUTPUT.get().into_iter().flat_map(|(_, queues)| queues);
    let (mut before, mut progress) = (0, Instant::now());
    while let left @ 1.. = queues().map(|queue| queue.unwritten()).sum::<usize>() {
        if std::mem::replace(&mut before, left) != left {
            progress = Instant::now();
        } else if progress.elapsed() > PATIENCE {
            return;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// The sink is no global subscriber, so it hears nothing from libraries. They repeat a fault at
/// every retry, and may quote a response or a credential.
fn queue(name: &'static str, sink: Sink) -> Arc<Queue> {
    let subscriber = Dispatch::new(tracing_subscriber::registry().with(sink));
    Queue::new(name, move |entry| {
        MADE.set(entry.time);
        dispatcher::with_default(&subscriber, || entry.write());
    })
}

/// Waits for room also where the parent has made the pipe non-blocking.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match io::stderr().write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    thread::sleep(Duration::from_millis(50));
                }
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type Lines = format::Format<format::Full, Clock>;

fn stderr() -> fmt::Layer<Registry, format::DefaultFields, Lines, fn() -> Stderr> {
    let clock: Clock = |out| write!(out, "{:.6}", MADE.get());
    // Reporting a closed stderr on stderr would panic.
    let layer = fmt::layer().log_internal_errors(false).with_target(false);
    layer.with_timer(clock).with_writer((|| Stderr) as _)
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

//! What systemd and the kubelet's probes hear of the agent.

use std::{
    pin::pin,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use sd_notify::NotifyState;
use tokio::time::timeout_at;

use super::log;

static WATCHDOG_INTERVAL: LazyLock<Option<Duration>> =
    LazyLock::new(|| sd_notify::watchdog_enabled().map(|limit| limit / 3));
static STATE: Mutex<State> =
    Mutex::new(State { status: String::new(), is_ready: false, busy_since: None });
/// How long the main loop may show no progress. It equals the systemd unit's watchdog, and is
/// several times what one request may take.
const LONGEST_WORK: Duration = Duration::from_mins(2);

struct State {
    status: String,
    is_ready: bool,
    /// The main loop's last sign of life, or None while it is idle.
    busy_since: Option<Instant>,
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Why `/healthz` fails. Only a main loop that hangs counts, because a restart cures no outage.
pub fn why_stuck() -> Option<String> {
    let busy = state().busy_since?.elapsed();
    (busy > LONGEST_WORK).then(|| format!("A pass has made no progress for {} s.", busy.as_secs()))
}

pub fn why_unready() -> Option<String> {
    Some(state()).filter(|state| !state.is_ready).map(|state| state.status.clone())
}

pub fn set_ready(is_ready: bool) {
    state().is_ready = is_ready;
}

pub fn is_under_systemd() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Tells systemd that the unit has started. It comes before any wait, because the boot must not
/// depend on the kubelet or the API server.
pub fn ready() {
    notify(NotifyState::Ready);
}

/// The line in `systemctl status`.
pub fn report(status: &str) {
    // A line break would start another message.
    let status = log::printable(status);
    let last = &mut state().status;
    if *last != status {
        notify(NotifyState::Status(&status));
        *last = status;
    }
}

/// Only the main loop calls this, so one that is stuck starves the watchdog.
pub fn beat() {
    state().busy_since = Some(Instant::now());
    feed_watchdog();
}

fn feed_watchdog() {
    if WATCHDOG_INTERVAL.is_some() {
        notify(NotifyState::Watchdog);
    }
}

/// Waits for `event`, or until `until`, and feeds the watchdog meanwhile.
pub async fn idle(until: Option<Instant>, event: impl Future<Output = ()>) {
    state().busy_since = None;
    let mut event = pin!(event);
    loop {
        feed_watchdog();
        let next_feed = WATCHDOG_INTERVAL.map(|interval| Instant::now() + interval);
        let Some(wake) = next_feed.into_iter().chain(until).min() else { break event.await };
        if timeout_at(wake.into(), &mut event).await.is_ok() || Some(wake) == until {
            break;
        }
    }
    state().busy_since = Some(Instant::now());
}

fn notify(state: NotifyState<'_>) {
    // If systemd cannot hear us, it acts on that by itself.
    let _ = sd_notify::notify(&[state]);
}

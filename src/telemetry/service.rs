//! What systemd hears of the agent. Without systemd, all of it does nothing.

use std::{
    pin::pin,
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use sd_notify::NotifyState;
use tokio::time::timeout_at;

use super::log;

static PULSE: LazyLock<Option<Duration>> =
    LazyLock::new(|| sd_notify::watchdog_enabled().map(|limit| limit / 3));
static STATUS: Mutex<String> = Mutex::new(String::new());

/// Said before any wait, because the boot must not depend on the kubelet or the API server.
pub fn ready() {
    notify(NotifyState::Ready);
}

/// The line in `systemctl status`.
pub fn report(status: &str) {
    // A line break would start another message.
    let status = log::printable(status);
    let mut last = STATUS.lock().unwrap_or_else(PoisonError::into_inner);
    if *last != status {
        notify(NotifyState::Status(&status));
        *last = status;
    }
}

/// Only the main loop calls this, so one that is stuck starves the watchdog.
pub fn beat() {
    if PULSE.is_some() {
        notify(NotifyState::Watchdog);
    }
}

/// The main loop's rest: it ends with `event` or at `until`, and feeds the watchdog meanwhile.
pub async fn idle(until: Option<Instant>, event: impl Future<Output = ()>) {
    let mut event = pin!(event);
    loop {
        beat();
        let Some(wake) = PULSE.map(|pulse| Instant::now() + pulse).into_iter().chain(until).min()
        else {
            return event.await;
        };
        if timeout_at(wake.into(), &mut event).await.is_ok() || Some(wake) == until {
            return;
        }
    }
}

fn notify(state: NotifyState<'_>) {
    // If systemd cannot hear us, it acts on that by itself.
    let _ = sd_notify::notify(&[state]);
}

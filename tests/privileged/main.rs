//! What needs root: images, real kubelets and block devices. Run `scripts/test-privileged`.

mod daemonset;
mod distribution;
mod facts;
mod release_image;
mod support;
mod systemd;
mod week;
mod wiping_image;

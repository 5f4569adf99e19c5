//! What needs root: images, real kubelets and block devices. Run `scripts/test-privileged`.

mod daemonset;
mod image;
mod support;
mod wiping_image;

//! Node Feature Discovery's features, labels and rules.
#![allow(dead_code)]

mod default_labels;
mod discovery;
mod features;

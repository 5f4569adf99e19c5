//! Node Feature Discovery's features, labels and rules.
#![allow(dead_code)]

mod features;

//! Tests of the crate as a whole, and what the tests of all its parsers share.

mod corpus;
mod layers;
mod mutation;

pub use self::corpus::Corpus;

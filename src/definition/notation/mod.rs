//! The short notation for schemas, as in `size: integer | default=3 minimum=1`. It is that of kro's SimpleSchema.
//!
//! A [`Reader`] turns it into a tree of [`Field`]s. A field gives its OpenAPI schema, and checks and completes a value.

mod borrowed;
mod conform;
mod field;
mod immutable;
mod markers;
mod openapi;
mod read;
mod words;

#[cfg(test)]
mod tests;

pub use self::{
    conform::Mismatch,
    field::{Field, Purpose},
    immutable::cel_name,
    markers::marker_names,
    read::Reader,
};

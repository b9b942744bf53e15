//! bcrypt, which is slow on purpose.
//!
//! Only a child that is about to be created needs its hash. So the helper gives a blank of the same form, unless the
//! planner has asked for real ones with [`Run::with_hashes`].

use minijinja::{State, Value, value::Kwargs};

use super::{
    helpers::{Outcome, invalid},
    work::run,
};

/// As in Helm and Terraform.
const DEFAULT_COST: u32 = 10;
/// One more would take all the steps of an expression.
const MAX_COST: u32 = 12;
/// Each round takes about 60 microseconds.
const STEPS_PER_ROUND: u64 = 600;
/// bcrypt passes over the rest.
const MAX_PASSWORD_BYTES: usize = 72;

pub fn bcrypt(state: &State, password: &Value, cost: Option<u32>, options: Kwargs) -> Outcome<String> {
    let cost = cost.or(options.get("cost")?).unwrap_or(DEFAULT_COST);
    options.assert_all_used()?;
    let Some(password) = password.as_str() else {
        return Err(invalid(format!("bcrypt: expected a string, found {}", password.kind())));
    };
    if !(4..=MAX_COST).contains(&cost) {
        return Err(invalid(format!("bcrypt: the cost must be between 4 and {MAX_COST}")));
    }
    if password.len() > MAX_PASSWORD_BYTES {
        return Err(invalid(format!("bcrypt: the password exceeds the limit of {MAX_PASSWORD_BYTES} bytes")));
    }
    if password.contains('\0') {
        return Err(invalid("bcrypt: the password has a zero byte, at which other programs would end it"));
    }
    let run = run(state)?;
    if run.takes_blank() {
        return Ok(format!("$2a${cost:02}${}", ".".repeat(53)));
    }
    run.charge(STEPS_PER_ROUND << cost)?;
    let mut salt = [0; 16];
    getrandom::fill(&mut salt).map_err(|error| invalid(format!("bcrypt: {error}")))?;
    let hash = bcrypt::hash_with_salt(password, cost, salt).map_err(|error| invalid(format!("bcrypt: {error}")))?;
    // Every reader knows this prefix, and for these passwords the later ones mean the same.
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

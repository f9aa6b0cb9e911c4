//! What a run may spend, and what tokens cost.

use serde::{Deserialize, Serialize};

use crate::{invalid::Invalid, is_default, message::Usage};

/// [`Usage::cost`] counts these parts of the prices' currency.
pub const COST_UNITS: f64 = 1e9;

/// For a run with its children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Input and output together.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
    /// In the currency of the operator's prices.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
}

/// What the operator says of one model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelFacts {
    /// The tokens that one request may hold.
    pub window: Option<u64>,
    pub price: Option<Price>,
}

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// Both are the price of input unless given.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Budget {
    /// The tighter of the two, limit by limit.
    #[must_use]
    #[doc(hidden)]
    pub fn within(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            cost: self.cost.into_iter().chain(other.cost).reduce(f64::min),
        }
    }

    /// One of so many equal shares of what is left after `used`.
    #[must_use]
    #[doc(hidden)]
    pub fn share(self, used: Usage, shares: u32) -> Self {
        let shares = shares.max(1);
        Self {
            tokens: self.tokens.map(|tokens| tokens.saturating_sub(used.tokens()) / u64::from(shares)),
            cost: self.cost.map(|cost| (cost - used.money()).max(0.0) / f64::from(shares)),
        }
    }

    /// Says which limit `used` has reached, if any.
    #[doc(hidden)]
    pub fn spent(self, used: Usage) -> Option<String> {
        match (self.tokens, self.cost) {
            (Some(limit), _) if used.tokens() >= limit => {
                Some(format!("the run has used {} tokens, and its budget is {limit}", used.tokens()))
            }
            (_, Some(limit)) if used.money() >= limit => {
                Some(format!("the run has cost {}, and its budget is {limit}", used.money()))
            }
            _ => None,
        }
    }

    pub(crate) fn check(self) -> Result<(), Invalid> {
        match self {
            Self { tokens: Some(0), .. } => Err(Invalid::new("budget.tokens", "must be at least 1")),
            Self { cost: Some(cost), .. } if cost <= 0.0 => {
                Err(Invalid::new("budget.cost", "must be more than 0"))
            }
            _ => Ok(()),
        }
    }
}

impl Price {
    pub fn of(&self, usage: Usage) -> u64 {
        let uncached = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let parts = [
            (uncached, self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        (parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() * (COST_UNITS / 1e6)).round()
            as u64
    }

    pub fn check(&self) -> Result<(), String> {
        let mut prices = [self.input, self.output].into_iter().chain(self.cache_read).chain(self.cache_write);
        if prices.any(|price| price < 0.0) { Err("cannot be negative".into()) } else { Ok(()) }
    }
}

//! The driver that `--driver` names.

use std::fmt;
use std::str::FromStr;

use cushim_version::{ApiVersion, DriverRelease};

#[derive(Clone, Copy, Debug)]
pub struct Driver {
    pub offers: ApiVersion,
    /// A release of a branch newer than those known here offers at least that much.
    pub may_offer_more: bool,
}

impl FromStr for Driver {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Driver, &'static str> {
        if let Ok(offers) = text.parse() {
            return Ok(Driver { offers, may_offer_more: false });
        }
        let release = text.parse().or_else(|_| format!("{text}.0").parse::<DriverRelease>());
        let release = release.ok().filter(|release| release.branch < 1000).ok_or(
            "expected a CUDA version such as 12.2, or a driver release such as 535.104.05 or 535",
        )?;
        let offers = release.offers().ok_or("that release is older than CUDA 10.0")?;
        Ok(Driver { offers, may_offer_more: !release.is_known() })
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.offers, if self.may_offer_more { " or newer" } else { "" })
    }
}

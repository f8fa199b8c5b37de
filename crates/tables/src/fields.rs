//! How single fields are spelt in JSON.

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An entry point that names no return type returns `CUresult`.
pub(crate) mod returns {
    use crate::Api;

    pub(crate) fn default() -> String {
        Api::Cuda.status_type().to_owned()
    }

    pub(crate) fn is_default(returns: &str) -> bool {
        returns == Api::Cuda.status_type()
    }
}

pub(crate) mod toolkit {
    use cushim_version::ToolkitVersion;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(ctk: &ToolkitVersion, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(ctk)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<ToolkitVersion, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

pub(crate) mod since {
    use cushim_version::ApiVersion;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(since: &ApiVersion, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u32(since.0)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<ApiVersion, D::Error> {
        u32::deserialize(from).map(ApiVersion)
    }
}

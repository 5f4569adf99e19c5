//! Learns a Rust type's shape as JSON from what it asks for while it is deserialized.
//!
//! k8s-openapi can give schemas too, but only for all of Kubernetes at once, with every description.

use serde::{
    de::{
        self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::Error,
    },
    forward_to_deserialize_any,
};

use crate::expr::Type;

/// Every string gets this, so that one which must be a time is content too.
const TEXT: &str = "2000-01-01T00:00:00Z";

/// Whatever refuses the made-up values has the type `Any`.
pub fn type_of<T: DeserializeOwned>() -> Type {
    let mut found = Type::Any;
    T::deserialize(Probe(&mut found)).map_or(Type::Any, |_| found)
}

/// Notes what it is asked for, and answers with a value of that type.
struct Probe<'a>(&'a mut Type);

macro_rules! scalars {
    ($($method:ident: $found:expr, $visit:ident($value:expr);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            *self.0 = $found;
            visitor.$visit($value)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Error;

    scalars! {
        // A quantity takes a number too, but the API server always gives a string.
        deserialize_any: Type::STRING, visit_str(TEXT);
        deserialize_bool: Type::Bool, visit_bool(false);
        deserialize_i32: Type::Integer, visit_i32(0);
        deserialize_i64: Type::Integer, visit_i64(0);
        deserialize_str: Type::STRING, visit_str(TEXT);
        deserialize_string: Type::STRING, visit_str(TEXT);
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut members = Members { names: &[""], types: Vec::new() };
        let value = visitor.visit_seq(&mut members);
        *self.0 = Type::list(members.types.pop().unwrap_or(Type::Any));
        value
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut members = Members { names: &[""], types: Vec::new() };
        let value = visitor.visit_map(&mut members);
        *self.0 = Type::map(Type::STRING, members.types.pop().unwrap_or(Type::Any));
        value
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let mut members = Members { names, types: Vec::new() };
        let value = visitor.visit_map(&mut members);
        *self.0 = Type::object(names.iter().copied().zip(members.types));
        value
    }

    forward_to_deserialize_any! {
        i8 i16 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct enum
        identifier ignored_any
    }
}

/// Offers one member for each name, and keeps the types that were asked for.
struct Members {
    names: &'static [&'static str],
    types: Vec<Type>,
}

impl<'de> MapAccess<'de> for Members {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        key: K,
    ) -> Result<Option<K::Value>, Error> {
        let name = self.names.get(self.types.len());
        name.map(|&name| key.deserialize(name.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, value: V) -> Result<V::Value, Error> {
        let mut found = Type::Any;
        let value = value.deserialize(Probe(&mut found));
        self.types.push(found);
        value
    }
}

impl<'de> SeqAccess<'de> for Members {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        item: T,
    ) -> Result<Option<T::Value>, Error> {
        self.types.is_empty().then(|| self.next_value_seed(item)).transpose()
    }
}

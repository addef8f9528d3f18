//! JSON Web Tokens that prove possession of an RSA key.

use jiff::Timestamp;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

/// Adds the times to `claims`. `None` unless `pem` holds an RSA key that is not encrypted.
pub(crate) fn sign(header: &Header, mut claims: Value, pem: &str) -> Option<String> {
    let blocks = pem::parse_many(pem).ok()?;
    let key = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY"))?;
    let key = EncodingKey::from_rsa_pem(pem::encode(key).as_bytes()).ok()?;
    // It is dated back, in case the other side's clock is behind ours.
    let now = Timestamp::now().as_second();
    (claims["iat"], claims["exp"]) = (json!(now - 60), json!(now + 300));
    jsonwebtoken::encode(header, &claims, &key).ok()
}

/// The end of a token that is only passed on, so its signature is not checked.
pub(crate) fn expiry(token: &str) -> Option<Timestamp> {
    let claims = jsonwebtoken::dangerous::insecure_decode::<Value>(token).ok()?.claims;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}

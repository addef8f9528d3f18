//! Private keys, in the PEM forms that Sprig reads and writes.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair};
use num_bigint::BigUint;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{KeyPair, RsaKeySize};

use crate::functions::random;
use crate::{Error, Executor, Result, Str};

const DSA_LABEL: &str = "DSA PRIVATE KEY";

// DSA keys may share their domain parameters, which are public, and finding new ones takes seconds.
// These are 2048 and 256 bits long, from `openssl genpkey -genparam -algorithm DSA`.
const DSA_P: &str = "\
    fd199ae0526c829b2a59ceb94d5f5af9aa7fd425170a91915910b5508118fd29800e2fdbcf82253b9bf4cb5f\
    8b24ec766bbe4f46c5d21fc1d80f4c1ae48c4c9dc5d2c23324540433ba4432b346672d99b67c2907e9d0b002\
    23895a0c3a5daff6b0fbb89986b652eba0c3a6fd700d0efd2fe10cfb8339de7397ab4c324784753027d6b4f6\
    f7f33baadb86c9a3257ae261680c7c83804231e7eda6cbe59550b56dde60bd6ba59534faa8443ea6481be758\
    bd0ae351c23093162da4bfd26b579acbca7001bda38293a928b1e9b7d0fe3b2999173cfac893553cc5b133f7\
    da886ee2ab52ecf9ab09c69bf409ceec44f167e2a7e2178a8ab94bd3c58ef956d5d54147";
const DSA_Q: &str = "853a7b930e1df5ef59600bbd5bd43cf785927ef783f72767673986c4c284adfd";
const DSA_G: &str = "\
    120b57bf76732c7d3b9cdf7232470b2d8785cf926b75c20a3a253766739bd5ce2d176fc37dcc4c635b7334b8\
    7fc83bb412ecf8c0978fe03ca10ad2a2cce7ab518f34ae24f6eea52f9e46db1bc33b04ca1cd8e96b6bb8e5f0\
    36cfa47e1d07af32ae278301fd6c749c091b8c0f47fa1e244a7e57a7f941a814cdfad9463348cbac37ab0166\
    354ef14c2d0bad1f070c8564b96a7d8e5a80e67dac0ac4a15e2f744ab423fc3db96ef4a27bf62929964bd8ae\
    607026289bb3db941885fa75f43291d3032cf20914257443a02b828fe41eeea014dccba85a9a38f74f7113ba\
    d80cdc981b1e1454d3e1d35b8d1da3fe60275eff6d9734cee5c9e8e6e1134005b05b3f4c";

/// A key that can sign certificates.
pub(super) struct PrivateKey(pub(super) KeyPair);

impl PrivateKey {
    fn generate(algorithm: &'static rcgen::SignatureAlgorithm) -> Result<Self> {
        KeyPair::generate_for(algorithm).map(Self).map_err(Error::new)
    }

    pub(super) fn generate_rsa(size: RsaKeySize) -> Result<Self> {
        KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size).map(Self).map_err(Error::new)
    }

    pub(super) fn from_pem(text: &[u8]) -> Result<Self> {
        let invalid = |why: &str| Error::new(format_args!("parsing private key: {why}"));
        let block = pem::parse(text).map_err(|_| invalid("no PEM data in input"))?;
        if !matches!(block.tag(), "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY") {
            return Err(invalid(&format!("cannot use a PEM block of type {}", block.tag())));
        }
        KeyPair::try_from(block.contents())
            .map(Self)
            .map_err(|_| invalid("damaged, or of an unsupported kind or size"))
    }

    /// Checks a key that is only passed on, which may also be a DSA key.
    pub(super) fn check_pem(text: &[u8]) -> Result<()> {
        let is_dsa = pem::parse(text).is_ok_and(|block| block.tag() == DSA_LABEL);
        if is_dsa { Ok(()) } else { Self::from_pem(text).map(drop) }
    }

    /// PKCS #1 for RSA, SEC 1 for ECDSA, and PKCS #8 without the public key for Ed25519.
    pub(super) fn to_pem(&self) -> Result<String> {
        let der = self.0.serialized_der();
        let curves = [
            (&rcgen::PKCS_ECDSA_P256_SHA256, &signature::ECDSA_P256_SHA256_ASN1_SIGNING),
            (&rcgen::PKCS_ECDSA_P384_SHA384, &signature::ECDSA_P384_SHA384_ASN1_SIGNING),
            (&rcgen::PKCS_ECDSA_P521_SHA512, &signature::ECDSA_P521_SHA512_ASN1_SIGNING),
        ];
        if let Some((_, curve)) =
            curves.into_iter().find(|(algorithm, _)| self.0.is_compatible(algorithm))
        {
            let pair = EcdsaKeyPair::from_private_key_der(curve, der).map_err(Error::new)?;
            Ok(encode_pem(
                "EC PRIVATE KEY",
                pair.private_key().as_der().map_err(Error::new)?.as_ref(),
            ))
        } else if self.0.is_compatible(&rcgen::PKCS_ED25519) {
            let pair = Ed25519KeyPair::from_pkcs8(der).map_err(Error::new)?;
            Ok(encode_pem("PRIVATE KEY", pair.to_pkcs8v1().map_err(Error::new)?.as_ref()))
        } else {
            Ok(encode_pem("RSA PRIVATE KEY", inside_pkcs8(der).as_deref().unwrap_or(der)))
        }
    }
}

/// The key that a PKCS #8 document wraps, if `der` is one.
fn inside_pkcs8(der: &[u8]) -> Option<Vec<u8>> {
    let read = |fields: &mut yasna::BERReaderSeq<'_, '_>| {
        let (_version, _algorithm) = (fields.next().read_u8()?, fields.next().read_der()?);
        let key = fields.next().read_bytes()?;
        fields.read_optional(|attributes| attributes.read_der())?;
        Ok(key)
    };
    yasna::parse_der(der, |document| document.read_sequence(read)).ok()
}

pub(super) fn encode_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

pub(super) fn generate_pem(kind: &Str, x: &Executor<'_>) -> Result<String> {
    let is_rsa = matches!(kind.as_bytes(), b"" | b"rsa");
    super::charge(x.budget(), if is_rsa { 800 } else { 5 })?;
    match kind.as_bytes() {
        _ if is_rsa => PrivateKey::generate_rsa(RsaKeySize::_4096)?.to_pem(),
        b"ecdsa" => PrivateKey::generate(&rcgen::PKCS_ECDSA_P256_SHA256)?.to_pem(),
        b"ed25519" => PrivateKey::generate(&rcgen::PKCS_ED25519)?.to_pem(),
        b"dsa" => generate_dsa(),
        _ => Ok(format!("Unknown type {kind}")),
    }
}

fn generate_dsa() -> Result<String> {
    let [p, q, g] = [DSA_P, DSA_Q, DSA_G]
        .map(|hex| BigUint::parse_bytes(hex.as_bytes(), 16).unwrap_or_default());
    // 64 bits more than `q` has, so that the remainder is as good as uniform.
    let mut bytes = [0; 40];
    random::fill(&mut bytes)?;
    let private = BigUint::from_bytes_be(&bytes) % (&q - 1u8) + 1u8;
    let public = g.modpow(&private, &p);
    let der = yasna::construct_der(|key| {
        key.write_sequence(|fields| {
            for number in [BigUint::ZERO, p, q, g, public, private] {
                fields.next().write_bigint_bytes(&number.to_bytes_be(), true);
            }
        });
    });
    Ok(encode_pem(DSA_LABEL, &der))
}

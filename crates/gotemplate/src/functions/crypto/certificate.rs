//! X.509 certificates with the names, usages and lifetimes that Sprig gives them.

use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyUsagePurpose, SanType, SerialNumber,
};

use super::key::{PrivateKey, encode_pem};
use crate::functions::encoding::decode_base64;
use crate::functions::random;
use crate::{Args, Budget, Error, Object, Result, Str, Value};

pub(super) const TYPE_NAME: &str = "sprig.certificate";

/// A certificate and its key, both as PEM.
pub(super) struct Certificate {
    cert: Str,
    key: Str,
}

impl Certificate {
    pub(super) fn from_base64(cert: &[u8], key: &[u8]) -> Result<Self> {
        let decode = |text, what| {
            decode_base64(text)
                .map_err(|_| Error::new(format_args!("unable to decode base64 {what}")))
        };
        let this = Self {
            cert: decode(cert, "certificate")?.into(),
            key: decode(key, "private key")?.into(),
        };
        x509_parser::parse_x509_certificate(&this.der()?).map_err(unreadable)?;
        PrivateKey::check_pem(&this.key)?;
        Ok(this)
    }

    fn der(&self) -> Result<Vec<u8>> {
        pem::parse(&self.cert)
            .map(pem::Pem::into_contents)
            .map_err(|_| Error::new("unable to decode certificate"))
    }

    fn issuer(&self) -> Result<Issuer<'static, rcgen::KeyPair>> {
        let (der, PrivateKey(key)) = (self.der()?, PrivateKey::from_pem(&self.key)?);
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).map_err(unreadable)?;
        if *parsed.public_key().subject_public_key.data != *key.public_key_raw() {
            return Err(Error::new("the authority's key does not match its certificate"));
        }
        Issuer::from_ca_cert_der(&der.as_slice().into(), key).map_err(unreadable)
    }
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::new(format_args!("error parsing certificate: {error}"))
}

impl Object for Certificate {
    fn type_name(&self) -> &'static str {
        TYPE_NAME
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Cert", self.cert.clone().into()), ("Key", self.key.clone().into())]
    }
}

pub(super) enum Signer<'a> {
    Itself,
    Authority(&'a Certificate),
}

/// What a certificate is to say.
pub(super) struct Request(CertificateParams);

impl Request {
    /// From a common name and a number of days.
    pub(super) fn authority(args: Args<'_>) -> Self {
        let Self(mut params) = Self::new(args.text(0), args.int(1));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Self(params)
    }

    /// From a common name, IP addresses, DNS names and a number of days.
    pub(super) fn leaf(args: Args<'_>, budget: &Budget) -> Result<Self> {
        let Self(mut params) = Self::new(args.text(0), args.int(3));
        let mut size = 0;
        let mut add = |list, what: &str, parse: fn(&str) -> Option<SanType>| {
            args.list(list).iter().try_for_each(|item| {
                let text = item.as_str().ok_or_else(|| {
                    Error::new(format_args!(
                        "error parsing {what}: a {} is not a string",
                        item.type_name()
                    ))
                })?;
                // Encoding and signing make several copies.
                size += 8 * (text.len() + size_of::<SanType>());
                budget.visit(0, size)?;
                let name = parse(&text.to_str_lossy());
                params.subject_alt_names.push(
                    name.ok_or_else(|| Error::new(format_args!("error parsing {what}: {text}")))?,
                );
                Ok::<_, Error>(())
            })
        };
        add(2, "dns name", |name| name.try_into().ok().map(SanType::DnsName))?;
        add(1, "ip", |address| {
            address.parse().ok().map(|ip: std::net::IpAddr| SanType::IpAddress(ip.to_canonical()))
        })?;
        Ok(Self(params))
    }

    fn new(common_name: &Str, days: i64) -> Self {
        const NANOSECONDS_PER_DAY: i64 = 86_400_000_000_000;

        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        if !common_name.is_empty() {
            params.distinguished_name.push(DnType::CommonName, common_name.to_string());
        }
        let now =
            rcgen::date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        // Go's durations wrap around at 292 years, which also keeps the date in range.
        let lifetime = Duration::from_nanos(days.wrapping_mul(NANOSECONDS_PER_DAY).unsigned_abs());
        params.not_before = now;
        params.not_after = if days.wrapping_mul(NANOSECONDS_PER_DAY) < 0 {
            now - lifetime
        } else {
            now + lifetime
        };
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages =
            vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        Self(params)
    }

    pub(super) fn sign(self, key: &PrivateKey, signer: Signer<'_>) -> Result<Certificate> {
        let Self(mut params) = self;
        let mut serial = [0; 16];
        random::fill(&mut serial)?;
        params.serial_number = Some(SerialNumber::from_slice(&serial));
        let signed = match signer {
            Signer::Itself => params.self_signed(&key.0),
            Signer::Authority(authority) => {
                params.use_authority_key_identifier_extension = true;
                params.signed_by(&key.0, &authority.issuer()?)
            }
        };
        let signed = signed
            .map_err(|error| Error::new(format_args!("error creating certificate: {error}")))?;
        Ok(Certificate {
            cert: encode_pem("CERTIFICATE", signed.der()).into(),
            key: key.to_pem()?.into(),
        })
    }
}

//! X.509 certificates with the names, usages and lifetimes that Sprig gives them.
//!
//! An RSA key takes far longer to make than a whole chart takes to render, and charts ask for many
//! that they never read: in a helper that is included again and again, or ahead of a `lookup` that
//! finds the old one. So arguments are checked at once, but the work is done on first use.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyUsagePurpose, RsaKeySize, SanType, SerialNumber,
};

use super::key::{PrivateKey, encode_pem};
use crate::functions::encoding::decode_base64;
use crate::functions::random;
use crate::meter::Held;
use crate::{Args, Budget, Error, Executor, Function, Object, Result, Str, Value};

pub(super) const TYPE_NAME: &str = "sprig.certificate";
/// How often encoding and signing copy the names in a certificate.
const COPIES: usize = 8;

/// Methods rather than fields, because making the certificate can fail.
static METHODS: &[Function] = &[
    Function::new("Cert", &[], |x, a| Ok(pair(x, a)?.cert.clone().into())),
    Function::new("Key", &[], |x, a| Ok(pair(x, a)?.key.clone().into())),
];

fn pair<'a>(x: &Executor<'_>, args: Args<'a>) -> Result<&'a Pair> {
    x.budget().check_time()?;
    args.object::<Certificate>(0)?.pair()
}

/// A certificate and its key, both as PEM.
struct Pair {
    cert: Str,
    key: Str,
}

impl Pair {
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

/// A certificate and its key, which may be yet to be made.
#[derive(Clone)]
pub(super) struct Certificate(Rc<State>);

enum State {
    Made(Pair),
    Ordered { request: Box<Request>, authority: Option<Certificate>, made: OnceCell<Result<Pair>> },
}

impl Certificate {
    pub(super) fn from_base64(cert: &[u8], key: &[u8]) -> Result<Self> {
        let decode = |text, what| {
            decode_base64(text)
                .map_err(|_| Error::new(format_args!("unable to decode base64 {what}")))
        };
        let pair = Pair {
            cert: decode(cert, "certificate")?.into(),
            key: decode(key, "private key")?.into(),
        };
        x509_parser::parse_x509_certificate(&pair.der()?).map_err(unreadable)?;
        PrivateKey::check_pem(&pair.key)?;
        Ok(Self(Rc::new(State::Made(pair))))
    }

    /// A certificate for `key`, or for a new RSA key. Without an authority it signs itself.
    pub(super) fn issue(
        request: Request,
        key: Option<PrivateKey>,
        authority: Option<&Self>,
    ) -> Result<Self> {
        // Only a new, self-signed authority can wait too: any other might turn out to be unusable,
        // or be the end of a long chain.
        let can_wait = authority
            .is_none_or(|authority| matches!(*authority.0, State::Ordered { authority: None, .. }));
        let state = if key.is_none() && can_wait {
            State::Ordered {
                request: Box::new(request),
                authority: authority.cloned(),
                made: OnceCell::new(),
            }
        } else {
            State::Made(request.sign(key, authority)?)
        };
        Ok(Self(Rc::new(state)))
    }

    fn pair(&self) -> Result<&Pair> {
        match &*self.0 {
            State::Made(pair) => Ok(pair),
            State::Ordered { request, authority, made } => made
                .get_or_init(|| request.sign(None, authority.as_ref()))
                .as_ref()
                .map_err(Error::clone),
        }
    }
}

impl Object for Certificate {
    fn type_name(&self) -> &'static str {
        TYPE_NAME
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        match self.pair() {
            Ok(Pair { cert, key }) => {
                vec![("Cert", cert.clone().into()), ("Key", key.clone().into())]
            }
            Err(error) => vec![("Error", error.to_string().into())],
        }
    }

    fn methods(&self) -> &'static [Function] {
        METHODS
    }
}

/// What a certificate is to say.
pub(super) struct Request {
    params: CertificateParams,
    held: Held,
}

impl Request {
    /// From a common name and a number of days.
    pub(super) fn authority(args: Args<'_>) -> Self {
        let mut request = Self::new(args.text(0), args.int(1));
        request.params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        request.params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        request
    }

    /// From a common name, IP addresses, DNS names and a number of days.
    pub(super) fn leaf(args: Args<'_>, budget: &Budget) -> Result<Self> {
        let Self { mut params, mut held } = Self::new(args.text(0), args.int(3));
        let mut size = COPIES * args.text(0).len();
        let mut add = |list, what: &str, parse: fn(&str) -> Option<SanType>| {
            args.list(list).iter().try_for_each(|item| {
                let text = item.as_str().ok_or_else(|| {
                    Error::new(format_args!(
                        "error parsing {what}: a {} is not a string",
                        item.type_name()
                    ))
                })?;
                size += COPIES * (text.len() + size_of::<SanType>());
                held.grow_to(size);
                budget.visit(0, 0)?;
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
        Ok(Self { params, held })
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
        Self { params, held: Held::new(COPIES * common_name.len()) }
    }

    fn sign(&self, key: Option<PrivateKey>, authority: Option<&Certificate>) -> Result<Pair> {
        let key = key.map_or_else(|| PrivateKey::generate_rsa(RsaKeySize::_2048), Ok)?;
        let mut params = self.params.clone();
        let mut serial = [0; 16];
        random::fill(&mut serial)?;
        params.serial_number = Some(SerialNumber::from_slice(&serial));
        params.use_authority_key_identifier_extension = authority.is_some();
        let signed = match authority {
            Some(authority) => params.signed_by(&key.0, &authority.pair()?.issuer()?),
            None => params.self_signed(&key.0),
        };
        let signed = signed
            .map_err(|error| Error::new(format_args!("error creating certificate: {error}")))?;
        Ok(Pair { cert: encode_pem("CERTIFICATE", signed.der()).into(), key: key.to_pem()?.into() })
    }
}

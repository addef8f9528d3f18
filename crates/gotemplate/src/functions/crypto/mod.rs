//! Passwords, encryption, keys and certificates.

mod certificate;
mod key;
mod password;

use self::certificate::{Certificate, Request};
use self::key::PrivateKey;
use crate::Param::{Int, Slice, Text};
use crate::{Args, Budget, Executor, Function, Param, Result, Value};

const CERTIFICATE: Param = Param::Object(certificate::TYPE_NAME);

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("bcrypt", &[Text], |x, a| Ok(password::bcrypt(a.text(0), x.budget())?.into())),
    Function::new("htpasswd", &[Text, Text], |x, a| {
        let user: &[u8] = a.text(0);
        if user.contains(&b':') {
            return Ok([b"invalid username: ", user].concat().into());
        }
        Ok([user, b":", password::bcrypt(a.text(1), x.budget())?.as_bytes()].concat().into())
    }),
    Function::new("derivePassword", &[Int, Text, Text, Text, Text], password::derive),
    Function::new("encryptAES", &[Text, Text], |_, a| {
        password::encrypt(a.text(0), a.text(1)).map(Value::from)
    }),
    Function::new("decryptAES", &[Text, Text], |_, a| {
        password::decrypt(a.text(0), a.text(1)).map(Value::from)
    }),
    Function::new("genPrivateKey", &[Text], |x, a| {
        key::generate_pem(a.text(0), x).map(Value::from)
    }),
    Function::new("buildCustomCert", &[Text, Text], |_, a| {
        Certificate::from_base64(a.text(0), a.text(1)).map(Value::object)
    }),
    Function::new("genCA", &[Text, Int], |x, a| issue(x, Request::authority(a), None, a.get(2))),
    Function::new("genCAWithKey", &[Text, Int, Text], |x, a| {
        issue(x, Request::authority(a), None, a.get(2))
    }),
    Function::new("genSelfSignedCert", &[Text, Slice, Slice, Int], self_signed),
    Function::new("genSelfSignedCertWithKey", &[Text, Slice, Slice, Int, Text], self_signed),
    Function::new("genSignedCert", &[Text, Slice, Slice, Int, CERTIFICATE], signed),
    Function::new("genSignedCertWithKey", &[Text, Slice, Slice, Int, CERTIFICATE, Text], signed),
];

/// Charges for work that takes about this many milliseconds.
fn charge(budget: &Budget, milliseconds: u64) -> Result<()> {
    /// Far fewer than run in that time, so that a chart can have hundreds of certificates.
    const STEPS_PER_MILLISECOND: u64 = 1000;

    budget.check_time()?;
    budget.step(milliseconds * STEPS_PER_MILLISECOND)
}

fn self_signed(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    issue(x, Request::leaf(args, x.budget())?, None, args.get(4))
}

fn signed(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    issue(x, Request::leaf(args, x.budget())?, Some(args.object(4)?), args.get(5))
}

/// Makes a certificate for the key in `pem`, or for a new one.
fn issue(
    x: &Executor<'_>,
    request: Request,
    authority: Option<&Certificate>,
    pem: Option<&Value>,
) -> Result<Value> {
    charge(x.budget(), 80)?;
    x.budget().reserve(0)?;
    let key = pem.and_then(Value::as_str).map(|pem| PrivateKey::from_pem(pem)).transpose()?;
    Certificate::issue(request, key, authority).map(Value::object)
}

//! AWS's identities against moto. moto lets no key expire and checks no signature, so a server before it and botocore do.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD as BASE64, URL_SAFE_NO_PAD};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use super::{GIT, OCI, challenge, stand_in};
use crate::support::http::{Request, Response, Server};
use crate::support::{
    Bench, Certificates, Git, Process, Registry, assert_contains, clouds, eventually,
};
use crate::sync::Site;

const ROLE: &str = "arn:aws:iam::123456789012:role/reader";
/// Prints the signature that botocore gives a request: for the JSON in `request`, by the headers that it lists as signed.
const SIGN: &str = "
import json
from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
it = json.load(open('request'))
auth = (SigV4QueryAuth if '?' in it['url'] else SigV4Auth)(Credentials('', it['secret']), it['service'], it['region'])
request = AWSRequest(it['method'], it['url'], it['headers'], it['body'].encode())
request.context['timestamp'] = it['time']
canonical = auth.canonical_request(request)
if it['method'] == 'GIT':  # As the AWS CLI's credential helper does.
    canonical = canonical.rpartition('\\n')[0] + '\\n'
print(auth.signature(auth.string_to_sign(request, canonical), request), end='')
";

pub(crate) struct Aws {
    pub(crate) server: Server,
    /// How many seconds the keys and passwords that it issues from now on last.
    pub(crate) lifetime: Arc<AtomicI64>,
    /// By key ID: the secret, and its end.
    pub(crate) issued: Arc<Mutex<HashMap<String, (String, Timestamp)>>>,
    moto: Process,
    bench: Bench,
}

fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next()
}

impl Aws {
    pub(crate) fn start() -> Self {
        let (moto, lifetime, issued) = (
            clouds::moto(),
            Arc::new(AtomicI64::new(3600)),
            Arc::<Mutex<HashMap<_, _>>>::default(),
        );
        let (server, seconds, keys) =
            (Server::before(&moto.address), lifetime.clone(), issued.clone());
        server.intercept(move |request, usual| {
            let id = request.header("authorization").and_then(|it| between(it, "Credential=", '/'));
            if id.is_some_and(|id| id != "static" && keys.lock().unwrap().get(id).is_none_or(|(_, end)| *end < Timestamp::now())) {
                return Response { body: br#"{"__type": "ExpiredTokenException"}"#.into(), ..Response::bare(403) };
            }
            let (response, end) = (usual(request), Timestamp::now() + seconds.load(Ordering::Relaxed).seconds());
            let text = String::from_utf8_lossy(&response.body).into_owned();
            let field = |name| between(&text, &format!("<{name}>"), '<').map(str::to_owned);
            if let Some(((id, secret), expiration)) = field("AccessKeyId").zip(field("SecretAccessKey")).zip(field("Expiration")) {
                keys.lock().unwrap().insert(id, (secret, end));
                return Response::ok(text.replace(&expiration, &end.to_string()));
            }
            let mut answer: Value = serde_json::from_str(&text).unwrap_or_default();
            let Some(login) = answer.pointer_mut("/authorizationData/0") else { return response };
            json_patch::merge(login, &json!({ "authorizationToken": BASE64.encode(format!("AWS:{end}")), "expiresAt": end.as_second() }));
            Response::ok(answer.to_string())
        });
        Self { server, lifetime, issued, moto, bench: Bench::new() }
    }

    /// Runs Python in which `client(SERVICE)` is boto3's.
    pub(crate) fn boto(&self, code: &str) -> String {
        let keys = "aws_access_key_id='static', aws_secret_access_key='static'";
        let url = format!("http://{}", self.moto.address);
        self.python(&format!("import boto3\nclient = lambda it: boto3.client(it, 'eu-west-1', endpoint_url='{url}', {keys})\n{code}"))
    }

    fn python(&self, code: &str) -> String {
        self.bench.write("code.py", code);
        self.bench
            .run(&format!("{} code.py", clouds::program("python3").display()))
            .trim()
            .to_owned()
    }

    /// `credential` is ID/DATE/REGION/SERVICE/aws4_request.
    fn signature(&self, credential: &str, mut request: Value) -> String {
        let [id, _, region, service, _] = credential.split('/').collect::<Vec<_>>()[..] else {
            panic!("{credential}")
        };
        let secret = self.issued.lock().unwrap()[id].0.clone();
        json_patch::merge(
            &mut request,
            &json!({ "secret": secret, "region": region, "service": service }),
        );
        self.bench.write("request", request.to_string());
        self.python(SIGN)
    }

    /// Asserts that the last of these requests to a service has botocore's signature. Returns its credential.
    fn assert_signed(&self, requests: &[Request], service: &str) -> String {
        let scope = format!("/{service}/aws4_request");
        let request = requests
            .iter()
            .rfind(|it| it.header("authorization").is_some_and(|it| it.contains(&scope)))
            .unwrap();
        let field = |name| between(request.header("authorization").unwrap(), name, ',').unwrap();
        let headers: HashMap<_, _> =
            field("SignedHeaders=").split(';').map(|name| (name, request.header(name))).collect();
        let fields = json!({ "method": request.method, "url": format!("{}{}", self.server.url, request.path), "headers": headers,
            "body": String::from_utf8_lossy(&request.body), "time": request.header("x-amz-date") });
        assert_eq!(self.signature(field("Credential="), fields), field("Signature="));
        field("Credential=").to_owned()
    }
}

fn site(aws: &Aws, hosts: &[&str], files: &[(&str, &str)]) -> Site {
    let site = Site::in_world(
        stand_in::world(&aws.server, hosts, &["AWS_REGION=eu-west-1".to_owned()]),
        files,
    );
    site.account("tenant", &format!("eks.amazonaws.com/role-arn: '{ROLE}'"));
    site
}

#[test]
#[ignore = "needs moto: make test-clouds"]
fn ecr_and_s3_are_read_with_keys_that_expire_meanwhile() {
    let (aws, registry) = (Aws::start(), Registry::start().unwrap());
    aws.lifetime.store(30, Ordering::Relaxed);
    aws.boto("client('s3').create_bucket(Bucket='files', CreateBucketConfiguration={'LocationConstraint': 'eu-west-1'})\nclient('s3').put_object(Bucket='files', Key='a', Body=b'one')");
    let site = site(&aws, &[registry.server.address()], &[("a", "")]);
    let late = Arc::new(AtomicI64::new(0));
    let count = late.clone();
    registry.server.intercept(move |request, usual| {
        let login = request
            .header("authorization")
            .and_then(|it| String::from_utf8(BASE64.decode(it.strip_prefix("Basic ")?).ok()?).ok());
        match login.and_then(|it| it.strip_prefix("AWS:")?.parse::<Timestamp>().ok()) {
            Some(end) if Timestamp::now() < end => return usual(request),
            Some(_) => _ = count.fetch_add(1, Ordering::Relaxed),
            None => {}
        }
        challenge()
    });
    let login = "provider: aws, insecure: true, serviceAccountName: tenant";
    site.source(OCI, "app", &format!("url: '{}', {login}", registry.url("app")));
    site.source(
        "Bucket",
        "files",
        &format!(
            "endpoint: '{}', bucketName: files, region: eu-west-1, {login}",
            aws.server.address()
        ),
    );
    let mut credentials = Vec::new();
    for round in 0..2 {
        let digest = registry.push_files("latest", &[("a", &round.to_string())]);
        assert_eq!(site.request(OCI, "app", &[]).revision(), format!("latest@{digest}"));
        let bucket = site.request("Bucket", "files", &[]);
        assert!(bucket.is("Ready", "True") && site.files(&bucket)["a"] == "one");
        credentials.push(aws.assert_signed(&aws.server.requests(), "ecr"));
        let expiry = Timestamp::now() + (30 * (1 - round)).seconds();
        eventually("all keys to expire", || (Timestamp::now() > expiry).then_some(()));
    }
    credentials.dedup();
    assert_eq!((credentials.len(), late.load(Ordering::Relaxed)), (2, 0));
    aws.issued.lock().unwrap().values().for_each(|(secret, _)| site.assert_untold(OCI, secret));
}

#[test]
#[ignore = "needs moto: make test-clouds"]
fn kms_opens_a_file_with_an_identity_with_keys_and_as_one_of_two_key_groups() {
    let (aws, bench) = (Aws::start(), Bench::new());
    let arn = aws.boto("print(client('kms').create_key()['KeyMetadata']['Arn'])");
    let login = format!(
        "AWS_ENDPOINT_URL={} AWS_ACCESS_KEY_ID=static AWS_SECRET_ACCESS_KEY=static",
        aws.server.url
    );
    let secret = bench.sops(&login, &format!("--kms {arn} --encryption-context team:a"));
    let site = site(&aws, &[], &[("app/s.yaml", &secret)]);
    site.sync("app", "decryption: {provider: sops, serviceAccountName: tenant}");
    site.has_decrypted();
    let requests = aws.server.requests();
    assert_contains(&aws.assert_signed(&requests, "kms"), &["/eu-west-1/"]);
    let session = format!("tenant.{}.eu-west-1.fluxcd.io", site.namespace);
    assert!(
        requests
            .iter()
            .any(|it| it.has(&[("RoleArn", ROLE), ("RoleSessionName", &session)]).is_some())
    );
    site.push(&[("app/s.yaml", &secret.replace("team: a", "team: b"))]);
    assert_contains(&site.failed("app", "BuildFailed"), &[&arn, "InvalidCiphertextException"]);

    bench.run("age-keygen -o key");
    let groups = format!(
        "[{{age: [{}]}}, {{kms: [{{arn: '{arn}', role: '{ROLE}'}}]}}]",
        bench.run("age-keygen -y key").trim()
    );
    bench.write(".sops.yaml", format!("creation_rules: [{{key_groups: {groups}}}]"));
    site.push(&[("app/s.yaml", &bench.sops(&login, ""))]);
    let keys = (
        "sops.aws-kms",
        "aws_access_key_id: static\r\naws_secret_access_key: static\r\n".to_owned(),
    );
    site.secret("keys", std::slice::from_ref(&keys));
    site.sync("app", "decryption: {provider: sops, secretRef: {name: keys}}");
    assert_contains(&site.failed("app", "BuildFailed"), &["1 of the 2 key groups"]);
    site.secret("keys", &[keys, ("a.agekey", bench.read("key"))]);
    site.has_decrypted();
    assert!(!aws.assert_signed(&aws.server.requests(), "kms").starts_with("static"));
}

#[test]
#[ignore = "needs moto: make test-clouds"]
fn code_commit_and_eks_get_the_signatures_that_botocore_makes() {
    let (aws, git, certificates) = (Aws::start(), Git::serve(), Certificates::new());
    let site = site(&aws, &[git.server.address()], &[("a", "")]);
    git.commit(&[("a", "one")]);
    site.source(
        GIT,
        "commit",
        &format!("url: '{}', provider: aws, serviceAccountName: tenant", git.url),
    );
    site.fetched(GIT, "commit");
    let login =
        BASE64.decode(&git.server.requests()[0].header("authorization").unwrap()[6..]).unwrap();
    let login = String::from_utf8(login).unwrap();
    let (id, (time, signature)) = (
        login.split_once('%').unwrap().0,
        login.rsplit_once(':').unwrap().1.split_once('Z').unwrap(),
    );
    let request = json!({ "method": "GIT", "url": git.url, "headers": { "host": "127.0.0.1" }, "body": "", "time": time });
    assert_eq!(aws.signature(&format!("{id}//eu-west-1/codecommit/"), request), signature);

    // moto names an address of Amazon's for a cluster, which must never be dialled, so the answer is ours.
    let cluster = Server::start(Some(&certificates), |_| Response::bare(401));
    let described = json!({ "cluster": { "endpoint": cluster.url, "certificateAuthority": { "data": BASE64.encode(certificates.read("ca.crt")) } } });
    let eks = stand_in::serve(move |request| {
        (request.path == "/clusters/prod").then(|| described.clone())
    });
    let world = stand_in::world(&aws.server, &[], &[format!("AWS_ENDPOINT_URL_EKS={}", eks.url)]);
    world.account("tenant", &format!("eks.amazonaws.com/role-arn: '{ROLE}'"));
    world.config_map("cluster", json!({ "provider": "aws", "cluster": "arn:aws:eks:us-east-2:123456789012:cluster/prod", "serviceAccountName": "tenant" }));
    world.release("app", "kubeConfig: {configMapRef: {name: cluster}}");
    let sent = eventually("a request to the cluster", || cluster.requests().pop());
    let url = String::from_utf8(
        URL_SAFE_NO_PAD
            .decode(sent.bearer().unwrap().strip_prefix("k8s-aws-v1.").unwrap())
            .unwrap(),
    )
    .unwrap();
    let (url, signature) = url.split_once("&X-Amz-Signature=").unwrap();
    let query = Request::new("GET", url, &[]);
    assert_eq!(
        query.has(&[("Action", "GetCallerIdentity"), ("X-Amz-SignedHeaders", "host;x-k8s-aws-id")]),
        Some(())
    );
    let credential = query
        .field("X-Amz-Credential")
        .filter(|_| query.field("X-Amz-Security-Token").is_some())
        .unwrap();
    let request = json!({ "method": "GET", "url": url, "headers": { "x-k8s-aws-id": "prod" }, "body": "", "time": query.field("X-Amz-Date") });
    assert_eq!(aws.signature(&credential, request), signature);
    assert_contains(&credential, &["/us-east-2/sts/"]);
}

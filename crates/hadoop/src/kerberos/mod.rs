//! A Kerberos identity from the ticket cache or a keytab, kept valid for as long as the job runs.

mod gssapi;

use std::{
    fs::File,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use tdferry_core::{Context, Error, Result};

use self::gssapi::{Credential, MissingLibraryError};
pub(crate) use self::gssapi::{MessageProtection, SecurityContext};

/// The cache for tickets from a keytab. It is private to this process, so the user's ticket cache is not modified.
pub(crate) const PRIVATE_CACHE_NAME: &str = "MEMORY:tdferry";

/// The remaining lifetime at which attempts to renew a ticket stop.
const MIN_RENEWABLE_LIFETIME: Duration = Duration::from_secs(1);

const MISSING_TICKET_HINT: &str = "Run kinit, or specify --kerberos-keytab.";

/// A keytab, and the principal to log in as.
#[derive(Debug, Clone)]
pub struct Keytab {
    /// The path of the keytab on the local disk.
    pub path: PathBuf,
    /// The principal, or `None` for the first one in the keytab.
    pub principal: Option<String>,
}

/// A principal for which this process can obtain tickets.
pub(crate) struct KerberosLogin {
    principal: String,
    keytab_name: Option<String>,
}

impl KerberosLogin {
    /// Logs in with `keytab`, or else uses the ticket cache and renews its ticket with `kinit_program`.
    ///
    /// Fails immediately, with the cause, if no valid ticket can be obtained.
    pub(crate) fn start_login(keytab: Option<Keytab>, kinit_program: String) -> Result<Self> {
        let Some(Keytab { path, principal }) = keytab else {
            let credential = acquire_from_cache()?;
            thread::spawn(move || run_renewal_loop(&kinit_program));

            return Ok(Self { principal: credential.inquire_principal()?, keytab_name: None });
        };

        File::open(&path).context(|| format!("cannot read the keytab {}", path.display()))?;
        let keytab_name = format!("FILE:{}", std::path::absolute(&path)?.display());
        let credential = acquire_from_keytab(&keytab_name, principal.as_deref())?;

        Ok(Self { principal: credential.inquire_principal()?, keytab_name: Some(keytab_name) })
    }

    /// Returns the full name of the principal.
    pub(crate) fn principal(&self) -> &str {
        &self.principal
    }

    /// Returns the keytab as `FILE:path`, or `None` if the login uses the ticket cache.
    ///
    /// Given the keytab and [`PRIVATE_CACHE_NAME`], GSSAPI obtains a new ticket when half of a ticket's
    /// lifetime has elapsed.
    pub(crate) fn keytab_name(&self) -> Option<&str> {
        self.keytab_name.as_deref()
    }

    /// Creates a context that authenticates this login to `service_principal`.
    pub(crate) fn create_security_context(&self, service_principal: &str) -> Result<SecurityContext> {
        let credential = match &self.keytab_name {
            Some(keytab_name) => acquire_from_keytab(keytab_name, Some(&self.principal))?,
            None => acquire_from_cache()?,
        };

        SecurityContext::new(credential, service_principal)
    }
}

fn acquire_from_keytab(keytab_name: &str, principal: Option<&str>) -> Result<Credential> {
    let credential_store = [(c"client_keytab", keytab_name), (c"ccache", PRIVATE_CACHE_NAME)];

    Credential::acquire_credential(principal, &credential_store).map_err(|error| {
        error
            .with_context(format!("cannot log in to Kerberos with {keytab_name}"))
            .with_hint("Check the keytab's principals with klist -k, and the realm in krb5.conf.")
    })
}

fn acquire_from_cache() -> Result<Credential> {
    match Credential::acquire_credential(None, &[]) {
        Ok(credential) if credential.lifetime().is_zero() => {
            Err(Error::new_failed("the Kerberos ticket has expired").with_hint(MISSING_TICKET_HINT))
        }
        Ok(credential) => Ok(credential),
        Err(error) if error.find_source::<MissingLibraryError>().is_some() => Err(error),
        Err(error) => Err(error.with_context("no valid Kerberos ticket was found").with_hint(MISSING_TICKET_HINT)),
    }
}

/// Renews the cached ticket at half of its lifetime. Runs `kinit -R`, as Hadoop does, because GSSAPI cannot renew.
fn run_renewal_loop(kinit_program: &str) {
    while let Ok(lifetime) = acquire_from_cache().map(|credential| credential.lifetime())
        && lifetime > MIN_RENEWABLE_LIFETIME
    {
        let half_lifetime = lifetime / 2;
        thread::sleep(half_lifetime);

        let kinit_output = Command::new(kinit_program).arg("-R").stdin(Stdio::null()).output();
        if !kinit_output.is_ok_and(|output| output.status.success()) {
            tracing::warn!(
                "{kinit_program} -R could not renew the Kerberos ticket, which expires in {} s. \
                 Specify --kerberos-keytab for a job that runs longer.",
                half_lifetime.as_secs()
            );
        }
    }
}

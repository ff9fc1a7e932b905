//! The options whose value is one of a few names.

use crate::syntax::Choice;

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant),* }

        impl $name {
            /// The word that stands for this in redis.conf.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }
        }

        impl Choice for $name {
            const ALL: &[Self] = &[$(Self::$variant),*];

            fn word(self) -> &'static str {
                self.name()
            }
        }
    )*};
}

choices! {
    IoBackend { Auto = "auto", IoUring = "io_uring", Mio = "mio" }

    MaxmemoryPolicy {
        VolatileLru = "volatile-lru",
        VolatileLfu = "volatile-lfu",
        VolatileRandom = "volatile-random",
        VolatileTtl = "volatile-ttl",
        VolatileLrm = "volatile-lrm",
        AllkeysLru = "allkeys-lru",
        AllkeysLfu = "allkeys-lfu",
        AllkeysRandom = "allkeys-random",
        AllkeysLrm = "allkeys-lrm",
        NoEviction = "noeviction",
    }

    /// From the most talkative to the least.
    LogLevel {
        Debug = "debug",
        Verbose = "verbose",
        Notice = "notice",
        Warning = "warning",
        Nothing = "nothing",
    }

    LogFormat { Legacy = "legacy", Logfmt = "logfmt", Json = "json" }

    LogTimestampFormat { Legacy = "legacy", Iso8601 = "iso8601", Milliseconds = "milliseconds" }

    SyslogFacility {
        User = "user",
        Local0 = "local0",
        Local1 = "local1",
        Local2 = "local2",
        Local3 = "local3",
        Local4 = "local4",
        Local5 = "local5",
        Local6 = "local6",
        Local7 = "local7",
    }

    Supervised { Upstart = "upstart", Systemd = "systemd", Auto = "auto", No = "no" }

    /// Which clients may use something that is closed by default.
    Access { No = "no", Yes = "yes", Local = "local" }

    AclPubsubDefault { AllChannels = "allchannels", ResetChannels = "resetchannels" }

    TlsAuthClients { No = "no", Yes = "yes", Optional = "optional" }

    /// The field of a client's certificate that names its ACL user.
    TlsAuthClientsUser { CommonName = "CN", Off = "off" }

    AppendFsync { EverySec = "everysec", Always = "always", No = "no" }

    /// Whose RDB format to write when the data does not fit version 11.
    RdbDialect { Redis = "redis", Valkey = "valkey" }
}

impl Access {
    /// `is_local` holds for a client on loopback or on the Unix socket.
    pub fn allows(self, is_local: bool) -> bool {
        self == Self::Yes || (self == Self::Local && is_local)
    }
}

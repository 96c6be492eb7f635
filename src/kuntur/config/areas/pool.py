"""Where the config and a pool's state are, and what names a machine goes by."""

from typing import Final

from kuntur.config.knob import (
    BOOLEAN,
    CLIENT,
    EVERY,
    INTEGER,
    LIST,
    PATH,
    REAL,
    SERVER,
    TEXT,
    WORKER,
    Area,
    Knob,
)

KNOBS: Final = (
    Knob(
        "LOCAL_CONFIG_DIR",
        LIST,
        "",
        EVERY,
        "Folders whose files are read after the main file, in byte order of their names.",
    ),
    Knob(
        "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP",
        TEXT,
        r"^([.#].*|.*(~|\.(pl|py|sh|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved)))$",
        EVERY,
        "Files of a config folder whose names match this are left out.",
    ),
    Knob(
        "LOCAL_CONFIG_FILE",
        LIST,
        "",
        EVERY,
        "Files that are read after the folders, or one command that ends in a vertical bar.",
    ),
    Knob(
        "REQUIRE_LOCAL_CONFIG_FILE",
        BOOLEAN,
        "true",
        EVERY,
        "Whether a missing `LOCAL_CONFIG_FILE` is an error.",
    ),
    Knob(
        "NETWORK_HOSTNAME",
        TEXT,
        "",
        EVERY,
        "The name of this machine, in place of the one that it gives itself.",
    ),
    Knob(
        "DEFAULT_DOMAIN_NAME",
        TEXT,
        "",
        EVERY,
        "Added to a host name that has no dot, to make `FULL_HOSTNAME`.",
    ),
    Knob(
        "UID_DOMAIN",
        TEXT,
        "$(FULL_HOSTNAME)",
        EVERY,
        "Machines with the same value have the same user accounts.",
    ),
    Knob(
        "FILESYSTEM_DOMAIN",
        TEXT,
        "$(FULL_HOSTNAME)",
        EVERY,
        "Machines with the same value share a file system, so jobs need no file transfer.",
    ),
    Knob(
        "SPOOL",
        PATH,
        "$(KUNTUR_HOME)/spool",
        SERVER,
        "Where spooled inputs, outputs and checkpoints are kept.",
    ),
    Knob(
        "DATABASE_URL",
        TEXT,
        "",
        SERVER,
        "A PostgreSQL database for the pool's state; SQLite in the pool's folder if unset. Keep "
        "its password in `~/.pgpass`.",
    ),
    Knob(
        "LISTEN_ADDRESS",
        TEXT,
        "",
        SERVER,
        "`HOST:PORT` for other machines to join at, as with `--listen`. It is read at the start.",
    ),
    Knob(
        "TLS_CERTIFICATE_FILE",
        PATH,
        "",
        SERVER,
        "The site's certificate chain in PEM, which browsers and other HTTPS clients are shown.",
    ),
    Knob(
        "TLS_KEY_FILE", PATH, "", SERVER, "The key of `TLS_CERTIFICATE_FILE`, unless that has it."
    ),
    Knob(
        "HISTORY_RETENTION_DAYS",
        REAL,
        "90",
        SERVER,
        "How long finished jobs and their timelines are kept.",
        minimum=0,
    ),
    Knob(
        "JOB_DEFAULT_LEASE_DURATION",
        INTEGER,
        "2400",
        CLIENT | SERVER | WORKER,
        "Seconds for which jobs keep running while their worker and the server cannot reach "
        "each other.",
        minimum=0,
    ),
    Knob(
        "POLLING_INTERVAL",
        REAL,
        "5",
        SERVER | WORKER,
        "Seconds between evaluations of machine policy, and of matching clauses that read the"
        " time.",
        minimum=0.01,
    ),
    Knob(
        "PERSONAL_POOL_IDLE_SECONDS",
        REAL,
        "300",
        SERVER,
        "A personal pool that a command started by itself leaves after being quiet for so long.",
        minimum=0.1,
    ),
    Knob(
        "QUEUE_SUPER_USERS",
        LIST,
        "root, condor",
        SERVER,
        "Accounts of a system pool's host that may read and act on anyone's jobs.",
    ),
)

AREA: Final = Area("The pool and its files", KNOBS)

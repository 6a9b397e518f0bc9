"""The password, the signing key and the sessions of one history, in its login/ directory.

They are not in the database, which other users may read and which the owner may hand on. The
password is read at each use, so replacing it takes effect without a restart.
"""

import hmac
import os
import secrets
import stat
import threading
import time
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from vadflow.core.errors import VadflowError, logger
from vadflow.storage.files import read_utf8_text, replace_atomically

LOGIN_DIRECTORY = "login"
# Lowercase letters need no shift key on a phone, and these do not resemble digits or each other.
PASSWORD_ALPHABET = "abcdefghjkmnpqrstuvwxyz"
PASSWORD_GROUP_COUNT = 4
PASSWORD_GROUP_LENGTH = 4
MIN_PASSWORD_LENGTH = 8
SECRET_BYTES = 32
SESSION_LIFETIME = timedelta(days=90)
GROUP_AND_OTHER_PERMISSIONS = stat.S_IRWXG | stat.S_IRWXO
PRIVATE_DIRECTORY_MODE = 0o700
PRIVATE_FILE_MODE = 0o600


class CredentialStore:
    """Checks passwords and sessions. Threads may share it.

    A session is an empty file whose name depends on the session's id and on the password, so a new
    password ends every session. Unlike a signed cookie alone, a file can be revoked at logout.
    """

    def __init__(self, output_directory: Path) -> None:
        self.directory = output_directory.resolve() / LOGIN_DIRECTORY
        self.password_path = self.directory / "password.txt"
        self._session_directory = self.directory / "sessions"
        self._lock = threading.Lock()
        # The key is independent of the password, so a cookie does not allow offline guessing.
        self.signing_key = self._read_or_create_secret(self.directory / "key", _generate_token)
        self._read_password()

    def is_correct_password(self, text: str) -> bool:
        return hmac.compare_digest(_encode_password(text), self._read_password())

    def create_session(self) -> str:
        """Return the id of a new session, and delete the expired ones."""
        session_id = _generate_token()
        path = self._get_session_path(session_id)
        self._session_directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        for other_path in self._session_directory.iterdir():
            if not _is_unexpired_session_file(other_path):
                other_path.unlink(missing_ok=True)
        path.touch(PRIVATE_FILE_MODE)
        return session_id

    def is_valid_session(self, session_id: str) -> bool:
        return _is_unexpired_session_file(self._get_session_path(session_id))

    def renew_session(self, session_id: str) -> None:
        with suppress(FileNotFoundError):  # Another tab has just logged out.
            os.utime(self._get_session_path(session_id))

    def delete_session(self, session_id: str) -> None:
        self._get_session_path(session_id).unlink(missing_ok=True)

    def _get_session_path(self, session_id: str) -> Path:
        digest = hmac.digest(session_id.encode(), self._read_password(), "sha256")
        return self._session_directory / digest.hex()

    def _read_password(self) -> bytes:
        return _encode_password(self._read_or_create_secret(self.password_path, _generate_password))

    def _read_or_create_secret(self, path: Path, generate_secret: Callable[[], str]) -> str:
        with self._lock:
            try:
                self.directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
                _restrict_to_owner(self.directory)
                if not path.exists():
                    _write_private_text(path, generate_secret())
                _restrict_to_owner(path)
                secret = read_utf8_text(path).strip()
            except OSError as error:
                raise VadflowError(
                    f"{path} cannot be used: {error.strerror}. The login needs {self.directory} "
                    "to be writable, and to belong to the user who runs vadflow review."
                ) from None
        if len(secret) < MIN_PASSWORD_LENGTH or "\n" in secret:
            raise VadflowError(
                f"{path} must contain one line of at least {MIN_PASSWORD_LENGTH} characters. "
                "Correct it, or delete it to have a new one generated."
            )
        return secret


def _generate_token() -> str:
    return secrets.token_urlsafe(SECRET_BYTES)


def _generate_password() -> str:
    """Return a password such as `wxyz-wxyz-wxyz-wxyz`, with 72 bits of entropy."""
    return "-".join(
        "".join(secrets.choice(PASSWORD_ALPHABET) for _ in range(PASSWORD_GROUP_LENGTH))
        for _ in range(PASSWORD_GROUP_COUNT)
    )


def _encode_password(text: str) -> bytes:
    """Return bytes that are equal however a keyboard composes accents or pads a pasted text."""
    return unicodedata.normalize("NFC", text.strip()).encode()


def _is_unexpired_session_file(path: Path) -> bool:
    try:
        return time.time() - path.stat().st_mtime < SESSION_LIFETIME.total_seconds()
    except FileNotFoundError:
        return False


def _write_private_text(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.touch(PRIVATE_FILE_MODE)
        temporary_path.write_text(f"{text}\n")


def _restrict_to_owner(path: Path) -> None:
    """Remove other users' access to `path`. Raise `VadflowError` if that is not possible."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if not mode & GROUP_AND_OTHER_PERMISSIONS:
        return
    with suppress(OSError):
        path.chmod(mode & ~GROUP_AND_OTHER_PERMISSIONS)
    # Some network and FAT mounts give every file the same mode.
    if path.stat().st_mode & GROUP_AND_OTHER_PERMISSIONS:
        raise VadflowError(
            f"Other users can access {path}, and its permissions cannot be changed. Make it belong "
            "to the user who runs vadflow review, on a file system that supports permissions."
        )
    logger.warning("Other users had access to %s. Now only its owner has.", path)

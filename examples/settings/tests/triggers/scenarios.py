import settings


def trigger_unreadable(tmp_path):
    settings.load(tmp_path / "absent.toml")


def trigger_malformed(tmp_path):
    path = tmp_path / "app.toml"
    path.write_text("port = ")
    settings.load(path)


def trigger_missing():
    settings.Settings({"server": {}}).get("server.port", int)


def trigger_wrong_type():
    settings.Settings({"port": "eighty"}).get("port", int)

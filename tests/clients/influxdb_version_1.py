"""Drives a server of its own over TLS with the Python client for InfluxDB 1, and maps databases with that for 2."""

import os
import subprocess
import tempfile
import unittest

from influxdb import InfluxDBClient as Version1Client
from influxdb.exceptions import InfluxDBClientError
from influxdb_client import DBRPCreate, DBRPsService, DBRPUpdate, InfluxDBClient, SetupService

TOKEN = "a-token-for-this-test"


class OverTls(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        certificate, key = f"{folder}/cert.pem", f"{folder}/key.pem"
        issue = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*issue.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
        options = ["--data", folder, "--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key]
        server = subprocess.Popen(
            [os.environ["MILLRACE"], "serve", *options],
            env=os.environ | {"MILLRACE_TOKEN": TOKEN},
            stderr=subprocess.PIPE,
            text=True,
        )
        self.enterContext(server)
        self.addCleanup(server.terminate)
        url = server.stderr.readline().split()[-1]
        port = int(url.rsplit(":", 1)[1])
        self.old = Version1Client("127.0.0.1", port, "any", TOKEN, "tg", ssl=True, verify_ssl=certificate)
        self.addCleanup(self.old.close)
        self.new = self.enterContext(InfluxDBClient(url, TOKEN, org="any", ssl_ca_cert=certificate))

    def write(self, value):
        self.old.write_points([{"measurement": "m", "time": value, "fields": {"v": value}}], time_precision="s")

    def values(self, bucket):
        records = self.new.query_api().query_stream(f'from(bucket: "{bucket}") |> range(start: 0)')
        return [record.get_value() for record in records]

    def test_start_up_and_write(self):
        self.assertFalse(SetupService(self.new.api_client).get_setup().allowed)
        self.old.ping()
        self.old.create_database("tg")
        self.assertIn({"name": "tg"}, self.old.get_list_database())
        self.write(1)
        self.assertEqual(self.values("tg"), [1])
        with self.assertRaisesRegex(InfluxDBClientError, "InfluxQL is not supported"):
            self.old.query("SELECT * FROM m")

    def test_mappings(self):
        bucket = self.new.buckets_api().create_bucket(bucket_name="agents", description="From Telegraf")
        self.assertEqual(bucket.description, "From Telegraf")
        mappings = DBRPsService(self.new.api_client)
        mapping = mappings.post_dbrp(DBRPCreate(org="any", bucket_id=bucket.id, database="tg", retention_policy="day"))
        self.write(2)
        self.assertEqual(self.values("agents"), [2])
        mappings.patch_dbrpid(mapping.id, DBRPUpdate(retention_policy="week"), org="any")
        (listed,) = mappings.get_dbr_ps(org="any", db="tg").content
        self.assertEqual((listed.retention_policy, listed.default, listed.virtual), ("week", True, False))
        mappings.delete_dbrpid(mapping.id, org="any")
        self.assertEqual(mappings.get_dbr_ps(org="any", db="tg").content, [])


if __name__ == "__main__":
    unittest.main()

"""Manages a running server's tokens with InfluxData's Python client, and uses them as agents and dashboards do."""

import os
import unittest

from influxdb_client import Authorization, InfluxDBClient, Permission, PermissionResource
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException


class Tokens(unittest.TestCase):
    def setUp(self):
        self.admin = self.connect(os.environ["TOKEN"])
        self.api = self.admin.authorizations_api()
        self.org = self.admin.organizations_api().find_organizations(org="any name")[0]
        self.bucket = self.admin.buckets_api().create_bucket(bucket_name=f"tokens-{self._testMethodName}")
        self.everything = f'from(bucket: "{self.bucket.name}") |> range(start: 0)'

    def connect(self, token):
        return self.enterContext(InfluxDBClient(url=os.environ["URL"], token=token, org="any name"))

    def issue(self, action):
        resource = PermissionResource(type="buckets", id=self.bucket.id, org_id=self.org.id)
        wanted = Authorization(org_id=self.org.id, description=action, permissions=[Permission(action, resource)])
        return self.api.create_authorization(authorization=wanted)

    def assert_refused(self, status, call):
        with self.assertRaises(ApiException) as caught:
            call()
        self.assertEqual(caught.exception.status, status)

    def test_an_agent_writes_and_a_dashboard_reads(self):
        agent, dashboard = (self.connect(self.issue(action).token) for action in ("write", "read"))
        agent.write_api(SYNCHRONOUS).write(self.bucket.name, record="m v=1 1")
        with agent.write_api() as batches:
            batches.write(self.bucket.id, record="m v=2 2")
        values = [record.get_value() for record in dashboard.query_api().query_stream(self.everything)]
        self.assertEqual(values, [1, 2])
        self.assertEqual([it.name for it in dashboard.buckets_api().find_buckets().buckets], [self.bucket.name])
        self.assertEqual(agent.buckets_api().find_buckets().buckets, [])
        self.assert_refused(403, lambda: agent.query_api().query(self.everything))
        self.assert_refused(403, lambda: agent.write_api(SYNCHRONOUS).write("other", record="m v=1 1"))
        self.assert_refused(403, lambda: agent.buckets_api().delete_bucket(self.bucket))
        self.assert_refused(403, lambda: agent.authorizations_api().find_authorizations())
        self.assert_refused(403, lambda: dashboard.write_api(SYNCHRONOUS).write(self.bucket.name, record="m v=1 1"))

    def test_a_token_is_found_paused_cloned_and_deleted(self):
        created = self.issue("read")
        queries = self.connect(created.token).query_api()
        shown = self.api.find_authorization_by_id(created.id)
        self.assertEqual((shown.token, shown.permissions[0].resource.name), ("", self.bucket.name))
        me = self.admin.users_api().me()
        for found in self.api.find_authorizations_by_user(me), self.api.find_authorizations_by_org(self.org):
            self.assertIn(shown, found)

        shown.status = "inactive"
        self.assertEqual(self.api.update_authorization(shown).status, "inactive")
        self.assert_refused(401, lambda: queries.query(self.everything))
        shown.status = "active"
        self.api.update_authorization(shown)
        self.assertEqual(queries.query(self.everything), [])

        clone = self.api.clone_authorization(created.id)
        self.api.delete_authorization(created)
        self.assert_refused(401, lambda: queries.query(self.everything))
        self.assert_refused(404, lambda: self.api.find_authorization_by_id(created.id))
        self.assertEqual(self.connect(clone.token).query_api().query(self.everything), [])


if __name__ == "__main__":
    unittest.main()

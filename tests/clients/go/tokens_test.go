package clients

import (
	"os"
	"testing"

	influxdb2 "github.com/influxdata/influxdb-client-go/v2"
	"github.com/influxdata/influxdb-client-go/v2/domain"
)

func TestAWriteOnlyToken(t *testing.T) {
	org, me := must(client.OrganizationsAPI().FindOrganizationByName(ctx, "any")), must(client.UsersAPI().Me(ctx))
	bucket := must(client.BucketsAPI().CreateBucketWithName(ctx, org, "go-tokens"))
	resource := domain.Resource{Type: domain.ResourceTypeBuckets, Id: bucket.Id, OrgID: org.Id}
	tokens := client.AuthorizationsAPI()
	permissions := []domain.Permission{{Action: domain.PermissionActionWrite, Resource: resource}}
	created := must(tokens.CreateAuthorizationWithOrgID(ctx, *org.Id, permissions))
	listed := *must(tokens.FindAuthorizationsByUserID(ctx, *me.Id))
	expect(t, *listed[len(listed)-1].Id, *created.Id)

	agent := influxdb2.NewClient(os.Getenv("URL"), *created.Token)
	write := func(bucket string) error { return agent.WriteAPIBlocking("any", bucket).WriteRecord(ctx, "m v=1 1") }
	check(write("go-tokens"))
	expect(t, write("other"), `forbidden: the token may not write "other"`)
	must(tokens.UpdateAuthorizationStatus(ctx, created, domain.AuthorizationUpdateRequestStatusInactive))
	expect(t, write("go-tokens"), "unauthorized: unauthorized access")
	check(tokens.DeleteAuthorization(ctx, created))
}

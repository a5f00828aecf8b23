package argocd

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/remote"
)

func roleCommand() command {
	policy := []flag{
		{"action,a", "", "the action, such as get or sync"}, {"object,o", "", "a glob of names within the project"},
		{"permission,p", oneOf{"allow", "deny"}, "the effect"}, {"resource,r", "applications", "the resource"},
	}
	return command{use: "role", short: "Manage a project's roles", sub: []command{
		{use: "list PROJECT", short: "List a project's roles", example: "payments", run: listRoles,
			flags: []flag{output("wide", "name", "json", "yaml")}},
		{use: "get PROJECT ROLE", short: "Show a role", example: "payments ci", run: getRole},
		{use: "create PROJECT ROLE", short: "Create a role", example: "payments ci",
			flags: []flag{{"description", "", "what it is for"}}, run: func(c *call) error {
				return c.report(c.changeProject(func(r *rules) error {
					if _, err := c.role(r); err == nil {
						return errSame
					}
					r.Roles = append(r.Roles, argo.ProjectRole{Name: c.args[1], Description: c.text("description")})
					return nil
				}), "Role '"+c.args[1]+"' ", "created", "already exists")
			}},
		{use: "delete PROJECT ROLE", short: "Delete a role, and so its tokens", example: "payments ci",
			run: func(c *call) error {
				return c.deleting("role '"+c.args[1]+"'", false, func() error {
					return c.report(c.changeProject(func(r *rules) error {
						if _, err := c.role(r); err != nil {
							return errSame
						}
						return without(&r.Roles, roleListing.name)(c.args[1])
					}), "Role '"+c.args[1]+"' ", "deleted", "does not exist in project")
				})
			}},
		{use: "add-policy PROJECT ROLE", short: "Give a role a rule", example: "payments ci -a sync -o '*'",
			flags: policy,
			run:   func(c *call) error { return c.changePolicy(true) }},
		{use: "remove-policy PROJECT ROLE", short: "Take a rule from a role", example: "payments ci -a sync -o '*'",
			flags: policy, run: func(c *call) error { return c.changePolicy(false) }},
		{use: "add-group PROJECT ROLE GROUP-CLAIM", short: "Give a group a role",
			example: "payments developer payments-team",
			run:     func(c *call) error { return c.changeGroup(true, "added to", "already present in") }},
		{use: "remove-group PROJECT ROLE GROUP-CLAIM", short: "Take a role from a group",
			example: "payments developer payments-team",
			run:     func(c *call) error { return c.changeGroup(false, "removed from", "not present in") }},
		{use: "create-token,token-create PROJECT ROLE", short: "Make a token of a role",
			example: "payments ci -e 90d --token-only",
			run:     createRoleToken, flags: []flag{
				expiresIn, {"id,i", "", "the token's id (default: a new UUID)"},
				{"token-only,t", false, "print the token alone"},
			}},
		{use: "list-tokens,list-token,token-list PROJECT ROLE", short: "List a role's tokens", example: "payments ci",
			run: listRoleTokens, flags: []flag{{"unixtime,u", false, "print times as Unix seconds"}}},
		{use: "delete-token,token-delete,remove-token PROJECT ROLE ISSUED-AT", example: "payments ci 1769860800",
			short: "Withdraw a token, by its Unix time or its id", run: deleteRoleToken},
	}}
}

// report says that a change was made, or was not needed.
func (c *call) report(err error, prefix, changed, same string) error {
	if errors.Is(err, errSame) {
		err, changed = nil, same
	}
	return c.done(err, "%s%s", prefix, changed)
}

func (c *call) role(r *rules) (*argo.ProjectRole, error) {
	if i := slices.IndexFunc(r.Roles, func(role argo.ProjectRole) bool { return role.Name == c.args[1] }); i >= 0 {
		return &r.Roles[i], nil
	}
	return nil, fmt.Errorf("role '%s' does not exist in project '%s'", c.args[1], c.args[0])
}

func (c *call) changeRole(change func(*argo.ProjectRole) error) error {
	return c.changeProject(func(r *rules) error {
		role, err := c.role(r)
		if err != nil {
			return err
		}
		return change(role)
	})
}

func (c *call) changePolicy(add bool) error {
	if c.text("action") == "" || c.text("object") == "" {
		return misuse("give --action and --object")
	}
	line := fmt.Sprintf("p, proj:%s:%s, %s, %s, %[1]s/%[5]s, %s",
		c.args[0], c.args[1], c.text("resource"), c.text("action"), c.text("object"), c.text("permission"))
	err := c.changeRole(func(role *argo.ProjectRole) error {
		for _, held := range role.Policies {
			if strings.ReplaceAll(held, " ", "") == strings.ReplaceAll(line, " ", "") {
				line = held
			}
		}
		return member(&role.Policies, line, add)
	})
	if errors.Is(err, errSame) {
		c.note("the role %s the rule %s", either(add, "already has", "does not have"), line)
		return nil
	}
	return err
}

func (c *call) changeGroup(add bool, changed, same string) error {
	err := c.changeRole(func(role *argo.ProjectRole) error { return member(&role.Groups, c.args[2], add) })
	role := " role '" + c.args[1] + "'"
	return c.report(err, "Group '"+c.args[2]+"' ", changed+role, same+role)
}

var roleListing = listing[argo.ProjectRole]{
	"ROLE-NAME,DESCRIPTION",
	func(r argo.ProjectRole) row { return row{r.Name, r.Description} },
	func(r argo.ProjectRole) string { return r.Name },
}

func listRoles(c *call) error {
	p, err := c.project()
	if err != nil {
		return err
	}
	return roleListing.print(c, p.Spec.Roles)
}

func (c *call) roleWithTokens() (*argo.ProjectRole, []access.Token, error) {
	p, err := c.project()
	if err != nil {
		return nil, nil, err
	}
	role, err := c.role(&p.Spec)
	return role, access.RoleTokens(p, c.args[1]), err
}

func getRole(c *call) error {
	role, tokens, err := c.roleWithTokens()
	if err != nil {
		return err
	}
	c.facts(15, "Role Name:", role.Name, "Description:", role.Description)
	c.say("Policies:\n%s\nGroups:\n%s\nJWT Tokens:", joined(role.Policies, "\n", "<none>"),
		joined(mapped(role.Groups, func(group string) string { return "  - " + group }), "\n", "<none>"))
	c.table("ID,ISSUED-AT,EXPIRES-AT", mapped(tokens, func(t access.Token) row {
		return row{t.IssuedAt, unixTime(t.IssuedAt, ""), unixTime(t.ExpiresAt, "<none>")}
	}))
	return nil
}

func listRoleTokens(c *call) error {
	_, tokens, err := c.roleWithTokens()
	if err != nil || len(tokens) == 0 {
		return c.done(err, "No tokens for %s.%s", c.args[0], c.args[1])
	}
	c.table("ID,ISSUED AT,EXPIRES AT", mapped(tokens, func(t access.Token) row {
		return either(c.on("unixtime"), row{t.ID, t.IssuedAt, t.ExpiresAt},
			row{t.ID, unixTime(t.IssuedAt, ""), unixTime(t.ExpiresAt, "Never")})
	}))
	return nil
}

func createRoleToken(c *call) (err error) {
	request := api.CreateProjectToken{Project: c.args[0], Role: c.args[1], ID: c.text("id")}
	if request.ExpiresIn, err = c.lifetime(); err != nil {
		return err
	}
	var answer api.Token
	err = c.send(http.MethodPost, remote.Path("projects", c.args[0], "roles", c.args[1], "token"), nil, request,
		&answer)
	if err != nil || c.on("token-only") {
		return c.done(err, "%s", answer.Token)
	}
	claims, expires := remote.ClaimsOf(answer.Token), "Never"
	if claims.ExpiresAt != nil {
		expires = unixTime(claims.ExpiresAt.Unix(), "")
	}
	c.say("Create token succeeded for %s.\n  ID: %s\n  Issued At: %s\n  Expires At: %s\n  Token: %s",
		claims.Subject, claims.ID, unixTime(made(&claims.IssuedAt).Unix(), ""), expires, answer.Token)
	return nil
}

func deleteRoleToken(c *call) error {
	_, tokens, err := c.roleWithTokens()
	tokens = slices.DeleteFunc(tokens, func(t access.Token) bool {
		return t.ID != c.args[2] && strconv.FormatInt(t.IssuedAt, 10) != c.args[2]
	})
	if err != nil {
		return err
	} else if len(tokens) != 1 {
		return fmt.Errorf("%d tokens match %s; give an id from list-tokens", len(tokens), c.args[2])
	}
	path := remote.Path("projects", c.args[0], "roles", c.args[1], "token", strconv.FormatInt(tokens[0].IssuedAt, 10))
	return c.deleting("project token '"+c.args[2]+"'", false, func() error {
		return c.send(http.MethodDelete, path, api.DeleteProjectToken{ID: tokens[0].ID}, nil, nil)
	})
}

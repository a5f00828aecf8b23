package service

import (
	"context"
)

// stream runs an operation that may never end, for as long as the caller's token is valid.
func (c *Caller) stream(ctx context.Context, run func(context.Context) error) error {
	valid, cancel := c.Access.While(ctx, c.User)
	defer cancel()
	err := run(valid)
	if ctx.Err() == nil && valid.Err() != nil {
		return context.Cause(valid)
	}
	return err
}

// onRules calls check now, and after each change of the access rules and each ring of also, until it fails or ctx
// ends. check gets the caller under the rules of the moment.
func (c *Caller) onRules(ctx context.Context, also bell, check func(now *Caller) error) error {
	for {
		rulesChanged := c.Access.Changed()
		if err := check(c.As(c.User)); err != nil {
			return err
		}
		select {
		case <-rulesChanged:
		case <-also:
		case <-ctx.Done():
			return nil
		}
	}
}

type admissionKey struct{}

// WhenAdmitted returns a context with which a stream calls admitted once it has passed its checks, so that a front end
// can answer before there is anything to send, and still refuse with a proper status.
func WhenAdmitted(ctx context.Context, admitted func()) context.Context {
	return context.WithValue(ctx, admissionKey{}, admitted)
}

func admitted(ctx context.Context) {
	if tell, ok := ctx.Value(admissionKey{}).(func()); ok {
		tell()
	}
}

from .describing import Profile as Profile
from .describing import describe_profiles as describe_profiles

membisect_part(model FOLDERS . USES tl::expected)
